"""A hospital's patients, as the study defines them."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Patients:
    """A row for each stay that the study keeps, in the order of the file."""

    ids: NDArray[Any]  # [n] text: the person's id, or else the row number
    keys: NDArray[np.uint64]  # [n] a hash of the id, the same on any machine
    values: NDArray[np.float64]  # [n, F] in Fortran order; the columns are the study's features, and NaN is missing
    outcome: NDArray[np.int16]  # [n] an index into the study's classes; -1 when read for prediction
    sites: NDArray[Any] | None = None  # [n] text
    part: NDArray[np.int8] | None = None  # [n] an index into PARTS
    rows_read: int = 0
    excluded: dict[str, int] = field(default_factory=dict)
    response: NDArray[np.float64] | None = None
    """[n, 1], the outcome if it is a number; or [n, 2], the times of exit and of entry, which is NaN for none."""

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Those that it has, each with a row for a patient."""
        every = {
            name: getattr(self, name) for name in ("ids", "keys", "values", "outcome", "sites", "part", "response")
        }
        return {name: array for name, array in every.items() if array is not None}

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: NDArray[Any]) -> Patients:
        """The patients at these indices, or under this mask, as if they were all that had been read."""
        index = np.arange(len(self))[rows]
        return Patients(
            ids=self.ids[index],
            keys=self.keys[index],
            values=self.values.T.take(index, axis=1).T,
            outcome=self.outcome[index],
            sites=None if self.sites is None else self.sites[index],
            part=None if self.part is None else self.part[index],
            rows_read=len(index),
            response=None if self.response is None else self.response[index],
        )

    def fingerprint(self) -> bytes:
        """SHA-256 of all that training depends on."""
        digest = hashlib.sha256(repr(self.values.shape).encode())
        digest.update(self.keys.astype("<u8").tobytes())
        for column in (*self.values.T, *(() if self.response is None else self.response.T)):
            # NaN and zero each have more than one bit pattern.
            digest.update(np.where(np.isnan(column), np.nan, column + 0.0).astype("<f8").tobytes())
        digest.update(self.outcome.astype("<i2").tobytes())
        digest.update(b"" if self.part is None else self.part.tobytes())
        return digest.digest()
