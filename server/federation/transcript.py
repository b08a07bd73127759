"""A checked run's turns so far, and how many of them each hospital has been told."""

from bisect import bisect_right
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile

from common.protocol.questions.session import Recap, Total
from common.values import Array, pack

_IN_MEMORY = 64 * 2**20
_AT_A_TIME = 32 * 2**20


class Transcript:
    def __init__(self, hospitals: Iterable[str]) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115  (It lasts as long as the run.)
        self._starts = [0]
        self._told = dict.fromkeys(hospitals, 0)
        self._sealed_keys: dict[str, bytes] = {}
        self._total: Total | None = None
        self._in_a_turn = False
        self._choices: list[Array] = []

    def chose(self, choice: Array) -> None:
        self._choices.append(choice)

    def learned(self, total: Total | None) -> None:
        self._total, self._in_a_turn = total, True

    def end_turn(self) -> None:
        """The analysis has come to its next question, or to its end."""
        if self._in_a_turn:
            self._file.seek(self._starts[-1])
            self._starts.append(
                self._starts[-1] + self._file.write(pack({"total": self._total, "choices": self._choices}))
            )
        self._in_a_turn, self._choices = False, []

    def tell_all_again(self, sealed_keys: dict[str, bytes]) -> None:
        self._told, self._sealed_keys = dict.fromkeys(self._told, 0), sealed_keys

    def is_far_behind(self, hospital: str) -> bool:
        return self._starts[-1] - self._starts[self._told[hospital]] > _AT_A_TIME

    def take_due(self, hospital: str) -> range:
        """The next turns to tell it: all that it lacks, unless it is far behind."""
        first, last = self._told[hospital], len(self._starts) - 1
        if self.is_far_behind(hospital):
            last = max(bisect_right(self._starts, self._starts[first] + _AT_A_TIME) - 1, first + 1)
        self._told[hospital] = last
        return range(first, last)

    def recap(self, turns: range) -> Recap:
        self._file.seek(self._starts[turns.start])
        packed = tuple(self._file.read(self._starts[turn + 1] - self._starts[turn]) for turn in turns)
        return Recap(turns=packed, sealed_keys={} if turns.start else self._sealed_keys)
