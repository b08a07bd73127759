"""A hospital's privacy budget: the ledger of what private_trees runs have cost it, across runs and restarts."""

import math
import os
from pathlib import Path

from pydantic import Field, NonNegativeFloat

from common import formats
from common.errors import ConsiliumError
from common.files import changing
from common.privacy.accounting import epsilon_of, rho_for
from common.protocol.policy import Policy, Reason, Refusal
from common.values import Value

LEDGER_FILE = "budget.json"

DELTA = 1e-5
"""`max_epsilon` is at this delta, whichever a run names, so that a lax delta cannot make a run look cheap."""


class Ledger(Value):
    format: int = formats.LEDGER.version
    rho: dict[str, NonNegativeFloat]
    """By run. There is no default, so that a file that has lost it is damaged and not empty."""
    receipts: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """By unfinished run, the answers that have been paid for."""

    @classmethod
    def read(cls, folder: Path) -> Ledger:
        path = folder / LEDGER_FILE
        if not os.path.lexists(path):
            return cls(rho={})
        try:
            return formats.LEDGER.read(path, cls)
        except (ConsiliumError, OSError) as error:
            raise ConsiliumError(
                f"{error} No private_trees run can start until {path} is readable: restore it from a backup. "
                "Deleting it would forget the privacy budget that has been spent."
            ) from error

    @property
    def total(self) -> float:
        return math.fsum(self.rho.values())

    def require(self, rho: float, policy: Policy) -> None:
        if not policy.max_epsilon or epsilon_of(self.total + rho, DELTA) > policy.max_epsilon:
            raise Refusal(Reason.MAX_EPSILON)


def charge(folder: Path, policy: Policy, run: str, rho: float, receipt: str, most: float = math.inf) -> None:
    """Pay for an answer before it leaves, unless it has been paid for, or refuse. `most` is for the whole run."""
    with changing(folder / LEDGER_FILE, lambda: Ledger.read(folder)) as ledger:
        if receipt not in (paid := ledger.receipts.get(run, ())):
            ledger.require(rho, policy)
            ledger.rho[run], ledger.receipts[run] = ledger.rho.get(run, 0.0) + rho, (*paid, receipt)
            if ledger.rho[run] > most * (1 + 1e-10):
                raise Refusal(Reason.OUT_OF_SCOPE)


def drop_receipts(folder: Path, run: str) -> None:
    with changing(folder / LEDGER_FILE, lambda: Ledger.read(folder)) as ledger:
        ledger.receipts.pop(run, None)


def describe(folder: Path, policy: Policy) -> str:
    """One line. Epsilons do not add up, so what remains is given as the largest run that still fits."""
    ledger = Ledger.read(folder)
    room = epsilon_of(max(rho_for(policy.max_epsilon, DELTA) - ledger.total, 0), DELTA)
    largest = math.floor(100 * room + 1e-4) / 100
    runs = f"{len(ledger.rho)} run{'' if len(ledger.rho) == 1 else 's'}"
    return (
        f"Privacy budget: epsilon {epsilon_of(ledger.total, DELTA):.2f} of {policy.max_epsilon:g} spent in {runs} "
        f"(delta {DELTA:g}); " + (f"one more run may use up to {largest:g}." if largest else "nothing remains.")
    )
