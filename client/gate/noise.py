"""A hospital's share of the noise. A noisy answer is stored and paid for before it leaves, so a repeat is free."""

import hashlib
import secrets
import shutil

import numpy as np
from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_gaussian
from opendp.metrics import l2_distance
from opendp.mod import enable_features

from client.cohort import Cohort
from client.gate import budget
from common.files import write_atomically
from common.privacy.accounting import UNIT, Noise
from common.protocol.questions.kinds import Noised, Question
from common.values import Array, digest_of, pack, unpack

FOLDER = "noisy-answers"


def with_noise(sums: Array, noise: Noise) -> Array:
    """OpenDP samples the discrete Gaussian exactly, from a secure generator that takes no seed."""
    enable_features("contrib")
    add = make_gaussian(vector_domain(atom_domain(T="i64")), l2_distance(T="i64"), scale=noise.share * UNIT)
    return np.array(add(sums.flatten()), np.int64).reshape(sums.shape)


def require_budget(cohort: Cohort) -> None:
    """A run starts only if all of it can be paid for. One that has started may always come back."""
    ledger = budget.Ledger.read(cohort.site.folder)
    if cohort.run not in ledger.rho:
        ledger.require(cohort.plan.mechanism.rho, cohort.site.policy())


def noisy_answer(cohort: Cohort, question: Question, exact: dict[str, Array], noised: Noised) -> dict[str, Array]:
    """The ledger knows an answer by its noisy bytes, so one that is lost and drawn again is paid for again."""
    path = cohort.folder / FOLDER / digest_of((cohort.plan.digest(), question)).hex()
    if not path.exists():
        drawn = {name: with_noise(exact[name], noised.noise) for name in noised.fields}
        write_atomically(path, pack((secrets.token_bytes(16), drawn)), private=True)
    stored, site = path.read_bytes(), cohort.site
    receipt = hashlib.sha256(stored).hexdigest()[:32]
    budget.charge(site.folder, site.policy(), cohort.run, noised.cost, receipt, cohort.plan.mechanism.rho)
    return exact | dict(unpack(stored)[1])


def forget_answers(cohort: Cohort) -> None:
    shutil.rmtree(cohort.folder / FOLDER, ignore_errors=True)
    budget.drop_receipts(cohort.site.folder, cohort.run)
