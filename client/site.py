"""A hospital's folder: its site file, its keys, and where it keeps what never leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, StringConstraints, model_validator

from client.data.mapping import DataMapping
from client.data.patients import Patients
from common import formats
from common.addresses import Address, address_in_force
from common.errors import ConsiliumError
from common.protocol.certificates import Identity
from common.protocol.policy import Policy
from common.study import Study, load_study
from common.study.definition import bundled_studies
from common.yamlfile import YamlSection, close_name, read_yaml

SITE_FILE, PROPOSED_STUDY = "site.yaml", "proposed-study.yaml"


class Proxy(YamlSection):
    """`HOST:PORT` or `USER@HOST:PORT` is short for it."""

    address: Address
    user: Annotated[str, StringConstraints(pattern=r"^[^:\p{Cc}]+$")] | None = None
    password_env: str = "CONSILIUM_PROXY_PASSWORD"

    @model_validator(mode="before")
    @classmethod
    def _from_one_line(cls, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        user, _, address = data.removeprefix("http://").removesuffix("/").rpartition("@")
        if ":" in user or "//" in address:
            raise ValueError("write HOST:PORT or USER@HOST:PORT, and put any password in CONSILIUM_PROXY_PASSWORD.")
        return {"address": address, "user": user or None}


class SiteFile(YamlSection):
    """docs/deployment.md describes each key."""

    format: int = formats.SITE.version
    coordinator: Address
    proxy: Proxy | None = None
    study: str | None = None
    data: DataMapping
    policy: Policy = Field(default_factory=Policy)
    keepalive_s: Annotated[PositiveFloat, Field(le=3600)] = 15.0

    @staticmethod
    def path_in(folder: Path) -> Path:
        if not (folder / SITE_FILE).is_file():
            known = [path.parent.name for path in folder.parent.glob(f"*/{SITE_FILE}")]
            hint = close_name(folder.name, known) or " `python -m client join` or `make network` writes one."
            raise ConsiliumError(f"There is no {folder / SITE_FILE}.{hint}")
        return folder / SITE_FILE

    @classmethod
    def read(cls, folder: Path) -> SiteFile:
        file = read_yaml(cls.path_in(folder), cls, formats.SITE)
        return file.model_copy(update={"coordinator": address_in_force("CONSILIUM_COORDINATOR", file.coordinator)})

    def known_study(self, folder: Path) -> Study | None:
        """The one that it names, or else the last that the coordinator sent."""
        if self.study and (
            (folder / self.study).exists() or not (folder / PROPOSED_STUDY).exists() or self.study in bundled_studies()
        ):
            return load_study(folder / self.study if (folder / self.study).exists() else self.study)
        return load_study(folder / PROPOSED_STUDY) if (folder / PROPOSED_STUDY).exists() else None

    def own_study(self, folder: Path) -> Study:
        if study := self.known_study(folder):
            return study
        raise ConsiliumError(
            f"There is no study yet. The coordinator sends one to `python -m client --site {folder.name}`. "
            f"Or name one: `study:` in {folder / SITE_FILE}, or --study."
        )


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
    def at(cls, folder: Path) -> Site:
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
