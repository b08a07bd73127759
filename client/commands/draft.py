"""`python -m client draft`: a first study from a table, or a first mapping from a table and a study."""

from itertools import count
from pathlib import Path

import yaml

from client.data.mapping import Source
from client.drafting.lines import GUESS, OPEN
from client.drafting.mapping import mapping_lines
from client.drafting.profile import profiles, read_whole
from client.drafting.study import study_lines
from client.site import SITE_FILE, SiteFile
from common.errors import ConsiliumError
from common.files import write_atomically
from common.study import load_study


def _write_new(path: Path, text: str) -> None:
    if path.exists():
        raise ConsiliumError(f"{path} exists already. Delete it, or name another file with --out.")
    write_atomically(path, text)


def _marks(text: str) -> str:
    return f"{text.count(f'{GUESS}:')} lines marked `{GUESS}` and {text.count(f'{OPEN}:')} marked `{OPEN}`"


def _into_site_file(path: Path, section: str) -> None:
    """All else in it stays as it is written, and what it replaces is kept beside it."""
    text = path.read_text(encoding="utf-8-sig")
    root = yaml.compose(text, yaml.BaseLoader)
    assert root  # It has been read as a site file.
    key, value = next(pair for pair in root.value if pair[0].value == "data")
    lines = text.splitlines(keepends=True)
    first, end = key.start_mark.line, value.end_mark.line + (value.end_mark.column > 0)
    while end > first + 1 and lines[end - 1].startswith("#"):
        end -= 1
    if key.start_mark.column:
        raise ConsiliumError(f"In {path}, `data:` does not begin a line. Write the mapping elsewhere with --out.")
    if not isinstance(value, yaml.ScalarNode):
        kept = next(one for number in count(1) if not (one := path.with_name(f"site.{number}.yaml")).exists())
        write_atomically(kept, path.read_bytes(), private=True)
        print(f"The earlier site file is kept as {kept}.")
    write_atomically(path, "".join([*lines[:first], section, *lines[end:]]), private=True)


def draft(data: Path, named: str | None, folder: Path | None, out: Path | None) -> None:
    """A site that knows no study yet gets both."""
    data, site = data.expanduser(), SiteFile.read(folder) if folder else None
    study = load_study(named) if named else site.known_study(folder) if site and folder else None
    columns, ids = profiles(read_whole(Source(file=str(data))))
    if study is None:
        _write_new(path := out or Path("study.yaml"), text := "\n".join([*study_lines(columns, ids), ""]))
        print(f"Wrote {path}, with {_marks(text)}. Read all of it before you send it to anyone.")
        if not folder:
            print(f"Then map the table to it: python -m client draft --data FILE --study {path}")
            return
        study, out = load_study(path), None
    is_inside = folder and data.resolve().is_relative_to(folder.resolve())
    file = data.resolve().relative_to(folder.resolve()) if folder and is_inside else data.resolve()
    text = "\n".join([*mapping_lines(study, file.as_posix(), columns, ids), ""])
    if folder and not out:
        _into_site_file(folder / SITE_FILE, text)
        print(f"Wrote `data:` in {folder / SITE_FILE}, with {_marks(text)}. Review them, and then run `check`.")
    else:
        _write_new(path := out or Path("mapping.yaml"), text)
        print(f"Wrote {path}, with {_marks(text)}. It goes into site.yaml, and may quote cells, so keep it here.")
