"""A hospital's patients within one run, the values shared so far, and what is cached from both."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from client.data.patients import Patients
from client.site import Site
from client.split import parts_in
from common.models.design import coded
from common.parts import PARTS, Part
from common.protocol.plan import Plan
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.training import FOLD, Fold
from common.study.features import Column
from common.values import Array, digest_of


class Cohort:
    def __init__(self, site: Site, run: str, plan: Plan, patients: Patients) -> None:
        self.site, self.run, self.plan, self.patients = site, run, plan, patients
        self.name, self.study, self.settings = site.name, plan.study, plan.settings
        self.folder = site.results(run)
        self._shared: dict[str, object] = {}
        self._cache: dict[Hashable, Any] = {}

    @cached_property
    def fingerprint(self) -> bytes:
        return self.patients.fingerprint()

    @property
    def secret(self) -> bytes:
        """Known only to whoever holds all the training rows. The same rows, model and seed give the same draws."""
        training = self.cached("secret", lambda: self.patients.take(self.rows("train")).fingerprint())
        main = next(iter(self.settings.candidates.values()), None)
        saved = self.cached("saved", lambda: self.plan.saved and self.plan.saved.digest())
        return digest_of(
            (training, self.settings.seed, main, main and self.study.formulas.get(main.formula or ""), saved)
        )

    def secret_draws(self, *words: object) -> np.random.Generator:
        return np.random.default_rng(int.from_bytes(digest_of((self.secret, words))))

    @property
    def response(self) -> Array:
        if self.patients.response is None:
            raise Refusal(Reason.OUT_OF_SCOPE)
        return self.patients.response

    def column(self, column: Column, rows: Array | slice) -> Array:
        return coded(self.patients.values[:, column.feature][rows], column.level)

    def share(self, values: Mapping[str, Any]) -> None:
        if values:
            self._shared |= values
            self._cache.clear()

    def shared[T](self, name: str, kind: type[T]) -> T:
        value = self._shared.get(name)
        if not isinstance(value, kind):
            raise Refusal(Reason.OUT_OF_SCOPE)
        return value

    def cached[T](self, key: Hashable, build: Callable[[], T]) -> T:
        """Anything cached can be built again from the patients and the shared values."""
        if key not in self._cache:
            self._cache[key] = build()
        value: T = self._cache[key]
        return value

    def rows(self, *parts: Part) -> Array:
        codes = [PARTS.index(part) for part in parts]
        return self.cached(parts, lambda: np.flatnonzero(np.isin(self.parts, codes)))

    @property
    def parts(self) -> Array:
        fold = self.shared(FOLD, Fold) if FOLD in self._shared else Fold()
        return self.cached("parts", lambda: parts_in(self.plan, self.name, self.patients, fold))
