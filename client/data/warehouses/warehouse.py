"""What a warehouse must be able to say."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

import pyarrow as pa

from client.data.events.history import Records
from client.data.table import Indices
from common.study.code_sets import CodeSet
from common.values import FloatArray


class People(NamedTuple):
    """In the order of their ids. `Records.who` is a place here."""

    columns: dict[str, pa.Array]
    """With `person_id`, and `sex` as female or male."""
    born: FloatArray
    """[3, people]: the year, month and day, or NaN."""


class Found(NamedTuple):
    records: Records
    more: dict[str, pa.Array]
    """Of an index, its `stop` in seconds. Of a series, `value`, `unit`, and whether it `is_date` alone."""


class Periods(NamedTuple):
    """Of observation, in seconds."""

    who: Indices
    start: FloatArray
    end: FloatArray


class Warehouse(Protocol):
    label: str
    has_deaths: bool

    @property
    def people(self) -> People: ...

    def index(self, sets: Mapping[str, CodeSet]) -> list[Found]: ...

    def find(self, sets: Mapping[str, CodeSet], series: Collection[str], among: Indices) -> dict[str, list[Found]]:
        """It may leave out all but these people. `series` names the sets whose values are wanted."""

    def periods(self, among: Indices) -> Periods | None: ...
