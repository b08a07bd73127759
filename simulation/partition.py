"""Spreading one table of patients over hospitals (Zhou et al., "Dataset construction")."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from client.data.patients import Patients
from common.errors import ConsiliumError
from common.protocol.plan import Role
from common.values import Array, Value
from server.commands.serving import check_roster_size

_DEFAULT_SITES = 5
_FEWEST_DEALT = 10


class Distribution(Value):
    name: Literal["auto", "real", "iid", "non_iid"]
    alpha: PositiveFloat = 0.5
    shares: tuple[PositiveFloat, ...] | None = None


@dataclass(frozen=True)
class Partition:
    hospitals: dict[str, Patients]
    roles: dict[str, Role]
    description: str


def _by_size(sites: Array) -> dict[str, Array]:
    """Each hospital's rows, the largest hospital first."""
    import pandas as pd

    groups = pd.Series(sites).groupby(sites).indices
    return {str(name): rows for name, rows in sorted(groups.items(), key=lambda item: (-len(item[1]), item[0]))}


def _groups(patients: Patients, rows: Array) -> Array:
    """The classes. A number has only one, so it is skewed by its lower and upper half."""
    if patients.response is None or patients.outcome.any():
        return np.asarray(patients.outcome[rows])
    return np.asarray(patients.response[rows, 0] > np.median(patients.response[rows, 0]))


def deal(patients: Patients, rows: Array, shares: Array, alpha: float | None, seed: int) -> list[Array]:
    """Class by class, in these shares or in a Dirichlet draw about them. One person's rows stay together."""
    random, count = np.random.default_rng(seed), len(shares)
    _, first, person = np.unique(patients.keys[rows], return_index=True, return_inverse=True)
    if len(first) < count:
        raise ConsiliumError(f"{len(first)} patients cannot be dealt to {count} hospitals. Lower `sites`.")
    order, outcome = random.permutation(len(first)), _groups(patients, rows)[first]
    # However strong the skew, every hospital gets a few patients.
    spared = count * (min(_FEWEST_DEALT, len(first) // count) if alpha else 0)
    hospital = np.empty(len(first), np.intp)
    hospital[order[:spared]] = np.arange(spared) % count
    shares = shares / shares.sum()
    for label in np.unique(outcome):
        members = order[spared:][outcome[order[spared:]] == label]
        ends = np.cumsum(random.dirichlet(alpha * count * shares) if alpha else shares)
        places = (np.arange(len(members)) + random.uniform()) / max(len(members), 1)
        hospital[members] = np.minimum(np.searchsorted(ends, places), count - 1)
    of_row = hospital[person]
    return np.split(rows[np.argsort(of_row, kind="stable")], np.cumsum(np.bincount(of_row, minlength=count))[:-1])


def partition(
    patients: Patients, distribution: Distribution, sites: int | None, test_sites: int, seed: int
) -> Partition:
    """Real test hospitals stay whole, so that every distribution is judged on the same patients."""
    real = {} if patients.sites is None else _by_size(patients.sites)
    name = distribution.name if distribution.name != "auto" else "real" if real else "iid"
    if name == "real" and not real:
        raise ConsiliumError("distribution=real needs each patient's hospital: name its column as `site` in the study.")
    shares = distribution.shares
    if shares and sites not in (None, len(shares)):
        raise ConsiliumError(f"distribution.shares has {len(shares)} sizes, and sites={sites}.")
    sites = len(shares) if shares else sites or (len(real) - test_sites if real else _DEFAULT_SITES)
    check_roster_size(sites + test_sites)

    everyone, description = (
        np.arange(len(patients)),
        name if name != "non_iid" else f"non_iid, alpha {distribution.alpha:g}",
    )
    if real and (name == "real" or test_sites):
        if not 0 < sites <= len(real) - test_sites:
            raise ConsiliumError(
                f"The data has {len(real)} hospitals: too few for sites={sites} and test_sites={test_sites}."
            )
        ranked = list(real.items())
        training, testing = dict(ranked[:sites]), dict(ranked[sites : sites + test_sites])
        pool = np.sort(np.concatenate(list(training.values())))
        if sites + test_sites < len(real):
            description += f"; the {sites + test_sites} largest of {len(real)} hospitals, chosen after exclusions"
    elif test_sites:
        pool, *held_out = deal(patients, everyone, np.array([sites] + [1] * test_sites), None, seed)
        testing = {f"test{number}": rows for number, rows in enumerate(held_out, start=1)}
    else:
        pool, testing = everyone, {}
    if name != "real":
        alpha = distribution.alpha if name == "non_iid" else None
        dealt = deal(patients, pool, np.array(shares or [1.0] * sites), alpha, seed)
        stem = "dealt" if any(label.startswith("hospital") for label in testing) else "hospital"
        training = {f"{stem}{number}": rows for number, rows in enumerate(dealt, start=1)}

    hospitals = {label: patients.take(rows) for label, rows in (training | testing).items()}
    if sum(map(len, hospitals.values())) == len(patients):
        # Only the pooled count of exclusions is ever asked for, so one hospital can carry them all.
        first = next(iter(hospitals))
        hospitals[first] = replace(hospitals[first], excluded=patients.excluded)
    return Partition(hospitals, {label: "test" if label in testing else "train" for label in hospitals}, description)
