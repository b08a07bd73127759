"""One self-contained page: no script, no link to another file, and every user's text escaped."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from common.files import write_atomically
from server.report.canvas import Plot
from server.report.tables import Cell, Table
from server.results import StudyFacts


@dataclass(frozen=True)
class Caution:
    text: str


@dataclass(frozen=True)
class Headline:
    """The few numbers that a reader sees first."""

    cells: dict[str, Cell]


@dataclass(frozen=True)
class Picture:
    """A figure that was drawn elsewhere."""

    name: str
    caption: str
    png: bytes


Block = str | Caution | Headline | Table | Plot | Picture


@dataclass(frozen=True)
class Section:
    """One with no block is left out."""

    title: str
    blocks: Sequence[Block | None] = ()


@dataclass(frozen=True)
class Page:
    title: str
    study: StudyFacts
    sections: Sequence[Section]

    def _image(self, block: Plot | Picture, folder: Path) -> str:
        if isinstance(block, Picture):
            content, suffix, kind = block.png, "png", "png"
        else:
            content, suffix, kind = block.svg(synthetic=self.study.synthetic), "svg", "svg+xml"
        write_atomically(folder / f"{block.name}.{suffix}", content)
        return f"data:image/{kind};base64,{b64encode(content).decode()}"

    def write(self, path: Path) -> None:
        """The tables and figures also go into two folders beside the page."""
        sections = [Section(one.title, kept) for one in self.sections if (kept := list(filter(None, one.blocks)))]
        images = {}
        for block in (block for section in sections for block in section.blocks):
            if isinstance(block, Table):
                block.write(path.parent / "tables", synthetic=self.study.synthetic)
            elif isinstance(block, Plot | Picture):
                images[block.name] = self._image(block, path.parent / "figures")
        templates = Environment(
            loader=FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        page = templates.get_template("page.html").render(
            title=self.title,
            study=self.study,
            sections=sections,
            images=images,
            kind=lambda block: type(block).__name__,
        )
        write_atomically(path, page)
