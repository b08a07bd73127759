"""What reading an export turns up, gathered so that the data manager sees all of it at once."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import SupportsInt

from common.command import log
from common.errors import DataError
from common.values import Array


@dataclass
class Findings:
    """Problems stop the reading from giving a result. Notes count what a stated rule changed or left out."""

    problems: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # what a person should look at, since nothing else can tell
    notes: Counter[str] = field(default_factory=Counter)
    recorded: Counter[str] = field(default_factory=Counter)  # numbers read, by variable
    out_of_range: Counter[str] = field(default_factory=Counter)
    uncounted: dict[str, Array] = field(default_factory=dict)  # stays with a variable's date, but none of admission

    def note(self, what: str, count: SupportsInt) -> None:
        if count:
            self.notes[what] += int(count)

    def add(self, other: Findings) -> None:
        self.problems += other.problems
        self.doubts += other.doubts
        self.uncounted |= other.uncounted
        self.notes.update(other.notes)
        self.recorded.update(other.recorded)
        self.out_of_range.update(other.out_of_range)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Record a DataError from the block as a problem, and carry on after the block."""
        try:
            yield
        except DataError as error:
            self.problems.append(str(error))

    def conclude(self) -> None:
        """Raise any problem, and otherwise tell whoever runs this of values that became missing."""
        self.raise_problems()
        for doubt in dict.fromkeys(self.doubts):
            log.warning("%s", doubt)
        if outside := +self.out_of_range:
            counts = ", ".join(f"{name} ({count:,} of {self.recorded[name]:,})" for name, count in outside.items())
            log.warning("Outside the study's range, and so taken as missing: %s. Check the units.", counts)

    def raise_problems(self) -> None:
        problems = list(dict.fromkeys(self.problems))
        if len(problems) > 1:
            raise DataError("\n- ".join([f"The data has {len(problems)} problems:", *problems]))
        if problems:
            raise DataError(problems[0])
