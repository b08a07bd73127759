"""A simulated hospital: the real app and exit, on rows that it is handed. Also its process's entry."""

import logging
import os
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np

from client.app import HospitalApp
from client.data.patients import Patients
from client.site import Site
from client.transport.connection import Connection
from common.command import command, log
from common.files import write_atomically
from common.protocol.certificates import Identity
from common.protocol.policy import Policy
from common.values import Value

KEEPALIVE_S = 60.0


class Setup(Value):
    folder: Path
    policy: Policy
    draws_figures: bool
    excluded: dict[str, int]


def hospital_app(identity: Identity, setup: Setup, patients: Patients, *, checks: bool = True) -> HospitalApp:
    site = Site(identity, setup.folder, lambda: setup.policy, lambda *_: patients, True, setup.draws_figures, checks)
    return HospitalApp(site)


def hand_over(folder: Path, setup: Setup, patients: Patients) -> None:
    write_atomically(folder / "setup.json", setup.model_dump_json())
    for name, array in (replace(patients, sites=None).arrays() | {"ids": patients.ids.astype(str)}).items():
        np.save(folder / f"{name}.npy", array, allow_pickle=False)


def _end_with_the_parent() -> None:
    """The pipe closes however the simulation ends, even by SIGKILL."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main(folder: Path, address: str) -> None:
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    with command():
        log.setLevel(logging.WARNING)
        setup, identity = Setup.model_validate_json((folder / "setup.json").read_bytes()), Identity.read(folder)
        arrays = {}
        for path in list(folder.glob("*.npy")):
            arrays[path.stem] = np.load(path, allow_pickle=False)
            path.unlink()
        app = hospital_app(identity, setup, Patients(**arrays, excluded=setup.excluded))
        Connection(app, identity, address, KEEPALIVE_S).serve(wait_s=0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
