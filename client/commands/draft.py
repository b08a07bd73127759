"""`python -m client draft`: a first study from a table, or a first mapping from a table and a study."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from client.data.load import needed_variables
from client.data.mapping import Source
from client.data.table import RawTable
from client.drafting.lines import GUESS, OPEN
from client.drafting.mapping import READING, mapping_lines
from client.drafting.profile import profiles, read_whole
from client.drafting.site_file import SiteText
from client.drafting.study import study_lines
from client.site import SITE_FILE, SiteFile
from common.errors import ConsiliumError
from common.files import write_atomically
from common.study import load_study
from common.yamlfile import explain


def _write_new(path: Path, text: str) -> None:
    if path.exists():
        raise ConsiliumError(f"{path} exists already. Delete it, or name another file with --out.")
    write_atomically(path, text)


def _marks(text: str) -> str:
    return f"{text.count(f'{GUESS}:')} lines marked `{GUESS}` and {text.count(f'{OPEN}:')} marked `{OPEN}`"


def _table(data: Path, site: SiteText | None, base: Path, reading: Mapping[str, Any]) -> RawTable:
    """As the options say that it is written, or the site file if that is of the same file."""
    earlier = site.data if site and (base / str(site.data.get("file"))).resolve() == data.resolve() else {}
    keys = {key: earlier[key] for key in (*READING, "header") if key in earlier}
    keys |= {"dictionary": str((base / keys["dictionary"]).resolve())} if "dictionary" in keys else {}
    try:
        table = read_whole(Source.model_validate({**keys, **reading, "file": str(data)}))
    except ValidationError as error:
        raise ConsiliumError(explain(error, "draft", Source)) from None
    if table.encoding_in_doubt and (odd := next((name for name in table.header if not name.isascii()), None)):
        print(f"Warning: a column seems to be called {odd!r}. If it is not, give the file's --encoding.")
    return table


def draft(data: Path, named: str | None, folder: Path | None, out: Path | None, **reading: Any) -> None:
    """A site that knows no study yet gets both."""
    data, study = data.expanduser(), load_study(named) if named else None
    site = SiteText(SiteFile.path_in(folder)) if folder else None
    if site and folder and not study:
        study = SiteFile.model_construct(study=site.keys.get("study")).known_study(folder)  # type: ignore[call-arg]
    columns, ids = profiles(_table(data, site, folder or Path(), reading))
    if study is None:
        path = out or Path("study.yaml")
        if out or not (folder and path.exists()):
            _write_new(path, text := "\n".join([*study_lines(columns, ids), ""]))
            print(f"Wrote {path}, with {_marks(text)}. Read all of it before you send it to anyone.")
        if not folder:
            print(f"Then map the table to it: python -m client draft --data FILE --study {path}")
            return
        study, named, out = load_study(path), str(path), None
    is_inside = folder and data.resolve().is_relative_to(folder.resolve())
    file = data.resolve().relative_to(folder.resolve()) if folder and is_inside else data.resolve()
    lines = list(mapping_lines(study, file.as_posix(), columns, ids))
    if site and folder and not out:
        text = site.take(lines, needed_variables(study, for_prediction=False))
        check = f"python -m client check --site {folder.name}" + f" --study {named}" * bool(named)
        print(f"Wrote `data:` in {folder / SITE_FILE}, with {_marks(text)}. Review them, and then run: {check}")
    else:
        _write_new(path := out or Path("mapping.yaml"), text := "\n".join([*lines, ""]))
        print(f"Wrote {path}, with {_marks(text)}. It goes into site.yaml, and may quote cells, so keep it here.")
