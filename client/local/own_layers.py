"""FedBN's local BatchNorm layers. They cannot be rebuilt from the data, so each round's are kept until the run ends."""

from pathlib import Path

import numpy as np

from common.draws import salt
from common.files import write_atomically
from common.values import Array

FOLDER = "fedbn-rounds"


class OwnLayers:
    def __init__(self, results: Path, job: str) -> None:
        self._folder = results / FOLDER / f"{salt(job):016x}"

    def _read(self, name: str) -> Array | None:
        path = self._folder / name
        return np.frombuffer(path.read_bytes(), "<f4") if path.exists() else None

    def save(self, round_: int | str, layers: Array) -> None:
        write_atomically(self._folder / str(round_), layers.astype("<f4").tobytes())

    def before(self, round_: int) -> Array | None:
        """From the last earlier round in which this hospital trained. A resumed coordinator may go back some rounds."""
        earlier = (self._read(str(number)) for number in reversed(range(round_)))
        return next((layers for layers in earlier if layers is not None), None)

    def choose(self, round_: int) -> None:
        if (layers := self.before(round_)) is not None:
            self.save("chosen", layers)

    def chosen(self) -> Array | None:
        return self._read("chosen")
