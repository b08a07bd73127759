"""A run as the coordinator proposes it to every hospital: the study, the roster and the settings."""

import hashlib
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from common.models.predictors import TaggedModel
from common.models.saved import SavedModel
from common.privacy.accounting import Mechanism
from common.privacy.lanes import MAX_HOSPITALS
from common.settings import Settings
from common.study import Study
from common.values import Value

TRUSTS_THE_COORDINATOR = "Such a run trusts the coordinator with patients' rows: a dishonest one could work them out."
STOCK_FLOWER = "it runs on a stock SuperLink, which sends code"
"""A reason why a run is unchecked that is not in its plan."""

Role = Literal["train", "test"]


class Member(Value):
    role: Role
    certificate: str


class Plan(Value):
    study: Study
    roster: Annotated[dict[str, Member], Field(min_length=1, max_length=MAX_HOSPITALS)]
    settings: Settings
    own_results: bool
    """Whether the coordinator may learn single hospitals' aggregates. All must consent, or none takes part."""
    saved: SavedModel | None = None
    """A model to judge, and perhaps to update."""
    baselines: dict[str, TaggedModel] = Field(default_factory=dict)
    """Models trained elsewhere, to be judged on the same patients."""

    @model_validator(mode="after")
    def _own_results_are_declared(self) -> Self:
        if not self.own_results and (self.settings.needs_own_results or 1 in self.group_sizes()):
            raise ValueError("this run reveals single hospitals' results, and must say so")
        return self

    @model_validator(mode="after")
    def _names_what_is_there(self) -> Self:
        formulas = {one.formula for one in self.settings.candidates.values()} - {None}
        if not formulas <= self.study.formulas.keys() or (self.settings.update and not self.saved):
            raise ValueError("the settings name a formula or a saved model that the plan does not hold")
        if self.settings.describes and (self.saved or self.baselines or self.hospitals("test")):
            raise ValueError("a description has no model, and no test hospital")
        return self

    def hospitals(self, role: Role | None = None) -> tuple[str, ...]:
        return tuple(name for name, member in self.roster.items() if role in (None, member.role))

    def group_sizes(self) -> list[int]:
        """Training and test hospitals are summed apart, so each group must be large enough by itself."""
        return [size for size in (len(self.hospitals("train")), len(self.hospitals("test"))) if size]

    def why_unchecked(self) -> tuple[str, ...]:
        """What in it hospitals cannot check, since the totals would show them too much. Each needs a consent."""
        reasons = {
            "it uses exact tree histograms": bool(self.settings.exact_tree_models),
            "it trains on part of the roster": self.settings.needs_own_results,
            "one hospital trains or tests alone": 1 in self.group_sizes() and len(self.roster) > 1,
        }
        return tuple(reason for reason, holds in reasons.items() if holds)

    @property
    def given_threshold(self) -> float | None:
        if not self.study.kind.has_threshold:
            return None
        return self.settings.threshold or (self.saved.threshold if self.saved and not self.settings.update else None)

    @property
    def caps_importance(self) -> bool:
        """A saved model with interactions could be made to give one patient all the SHAP values, and so the row."""
        if not self.saved or self.settings.min_cell == 1 or self.settings.candidates:
            return False
        return self.saved.model.kind != "linear" or any(term.times for term in self.saved.model.design.terms)

    @property
    def mechanism(self) -> Mechanism:
        """Of a private run."""
        return Mechanism.of(self.settings, len(self.hospitals("train")))

    def digest(self) -> bytes:
        return hashlib.sha256(self.model_dump_json().encode()).digest()
