"""A hospital's folder: its site file, its keys, and where it keeps what never leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat

from client.data.mapping import DataMapping
from client.data.patients import Patients
from common import formats
from common.addresses import Address, address_in_force
from common.errors import ConsiliumError
from common.protocol.certificates import Identity
from common.protocol.policy import Policy
from common.study import Study, load_study
from common.yamlfile import YamlSection, close_name, read_yaml

SITE_FILE = "site.yaml"


class SiteFile(YamlSection):
    """docs/deployment.md describes each key."""

    format: int = formats.SITE.version
    coordinator: Address
    study: str | None = None
    data: DataMapping
    policy: Policy = Field(default_factory=Policy)
    keepalive_s: Annotated[PositiveFloat, Field(le=3600)] = 15.0

    @classmethod
    def read(cls, folder: Path) -> "SiteFile":
        if not (folder / SITE_FILE).is_file():
            known = [path.parent.name for path in folder.parent.glob(f"*/{SITE_FILE}")]
            hint = close_name(folder.name, known) or " `python -m client enrol` or `make network` writes one."
            raise ConsiliumError(f"There is no {folder / SITE_FILE}.{hint}")
        file = read_yaml(folder / SITE_FILE, cls, formats.SITE)
        return file.model_copy(update={"coordinator": address_in_force("CONSILIUM_COORDINATOR", file.coordinator)})

    def own_study(self, folder: Path) -> Study:
        if self.study is None:
            raise ConsiliumError(f"Name the study to check against: `study:` in {folder / SITE_FILE}, or --study.")
        return load_study(folder / self.study if (folder / self.study).exists() else self.study)


@dataclass(frozen=True)
class Site:
    identity: Identity
    folder: Path
    policy: Callable[[], Policy]
    patients: Callable[[Study, str | None], Patients]
    """Reads the rows for a study and a split column."""
    simulated: bool = False
    """A simulation needs no approval, since its rows are in one place already. No file can set this."""
    draws_figures: bool = True
    checks: bool = True
    """Whether its runtime lets it check the coordinator. No file can set this either."""

    @classmethod
    def at(cls, folder: Path) -> "Site":
        """The site file is read anew for each run, so an edit needs no restart."""

        def patients(study: Study, split_column: str | None) -> Patients:
            from client.data.load import load_patients

            return load_patients(study, SiteFile.read(folder).data, folder, split_column=split_column)

        SiteFile.read(folder)
        return cls(Identity.read(folder), folder, lambda: SiteFile.read(folder).policy, patients)

    @property
    def name(self) -> str:
        return self.identity.name

    def results(self, run: str) -> Path:
        return self.folder / "results" / run
