"""Files of SPSS, Stata and SAS. ReadStat turns their dates into dates, and their codes for missing into blanks."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyreadstat

from client.data.limits import require_cells
from client.data.mapping import Source
from client.data.table import RawTable, existing, fold
from client.data.typed import as_text, text_array
from common.errors import DataError

_READERS: dict[str, Any] = {
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".dta": pyreadstat.read_dta,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}


def _cells(values: list[Any], stored_as: str, source: Source, name: str) -> pa.ChunkedArray:
    if all(isinstance(one, int | float | None) for one in values):
        return pa.chunked_array(
            [pa.array(np.array(values, np.float32 if stored_as == "float" else float), from_pandas=True)]
        )
    return pa.chunked_array([text_array(values, source, str(source.file), name)])


def read_statistics_file(path: Path, base: Path, source: Source, wanted: Collection[str]) -> RawTable:
    """SAS keeps its value labels in a catalogue, which is the `dictionary`."""
    label, read = str(source.file), partial(_READERS[path.suffix.lower()], path, output_format="dict")
    try:
        about = read(metadataonly=True)[1]
        header = about.column_names
        if not (names := [name for name in header if fold(name) in wanted]):
            return RawTable(label, source, header, {}, np.arange(about.number_rows or 0) + 1, "point")
        require_cells(label, about.number_rows or 0, len(names), path.stat().st_size)
        values, about = read(usecols=names)
        catalogue = pyreadstat.read_sas7bcat(existing(base / source.dictionary))[1] if source.dictionary else about
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise DataError(f"Cannot read {label}: {error}. Is it cut short, or not what its name says?") from None
    columns, labels = {}, {}
    for name in names:
        at = header.index(name)
        columns[at] = _cells(list(values[name]), about.readstat_variable_types[name], source, name)
        if meanings := catalogue.value_labels.get(about.variable_to_label.get(name)):
            labels[at] = {as_text(code, Source(file=label)) or "": text for code, text in meanings.items()}
    return RawTable(label, source, header, columns, np.arange(len(values[names[0]])) + 1, "point", labels=labels)
