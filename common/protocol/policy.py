"""A hospital's own rules, and the fixed reasons for which it declines a question."""

from enum import StrEnum

from pydantic import NonNegativeFloat, PositiveInt

from common.protocol.plan import Plan
from common.values import Value


class Reason(StrEnum):
    """All that a refusal tells the coordinator."""

    MIN_SITES = "min_sites"
    MIN_CELL = "min_cell"
    OWN_RESULTS = "own_results"
    TREE_HISTOGRAMS = "tree_histograms"
    MAX_EPSILON = "max_epsilon"
    UNSAFE = "unsafe"
    NOT_APPROVED = "not_approved"
    DATA_CHANGED = "data_changed"
    DATA = "data"
    KEYS = "keys"
    NO_SESSION = "no_session"
    OUT_OF_SCOPE = "out_of_scope"
    UNEXPECTED = "unexpected"
    FORGED_TOTAL = "forged_total"
    MALFORMED = "malformed"
    OVERFLOW = "overflow"
    TOO_LARGE = "too_large"
    FAULT = "fault"


FAILED_CHECKS = (Reason.UNEXPECTED, Reason.FORGED_TOTAL)

_APPROVE = "Its operator runs `python -m client approve --site {site}`; then start this run again."

EXPLANATIONS = {
    Reason.MIN_SITES: "its policy `min_sites` asks for more hospitals in each sum. Training and test hospitals count "
    "separately. Add hospitals, or ask it to lower `min_sites` in site.yaml.",
    Reason.MIN_CELL: "its policy `min_cell` asks for larger cells than this run uses.",
    Reason.OWN_RESULTS: "its policy `own_results` keeps its own aggregates from the coordinator. A client fraction "
    "below 1, local baselines, leave-one-hospital-out and a roster of one need that consent.",
    Reason.TREE_HISTOGRAMS: "its policy `tree_histograms` does not release exact histograms, which model=xgboost and "
    "top_k need. Either use model=private_trees, or ask every hospital to set `tree_histograms: yes` in site.yaml.",
    Reason.MAX_EPSILON: "its privacy budget `max_epsilon` does not cover this run. Lower model.epsilon, or ask it to "
    "raise `max_epsilon` in site.yaml.",
    Reason.UNSAFE: "the run's settings, formulas, scores or subgroups could single a patient out. See Safe bounds in "
    "docs/privacy.md.",
    Reason.NOT_APPROVED: "it has not approved this study with this roster, these models and these settings, or the "
    f"approval's runs are used up. {_APPROVE}",
    Reason.DATA_CHANGED: f"its data has changed since it approved this study. {_APPROVE}",
    Reason.DATA: "its data has a problem. Its operator sees the details with `python -m client check --site {site}`.",
    Reason.KEYS: "it could not verify the roster's certificates or another hospital's key.",
    Reason.NO_SESSION: "it holds no keys for this run.",
    Reason.OUT_OF_SCOPE: "the question is outside the run that it agreed to.",
    Reason.UNEXPECTED: "it checks the run, and this is not the step that the approved analysis takes next. If nobody "
    "has altered the coordinator, install the same release on both sides.",
    Reason.FORGED_TOTAL: "a total that it was given is not the sum of all the hospitals' answers. The coordinator or "
    "another hospital has been altered, or is at fault.",
    Reason.MALFORMED: "it could not read the question.",
    Reason.OVERFLOW: "a value was too large to sum exactly, or not a number. If a network diverged, lower "
    "model.learning_rate; otherwise give the study's numbers a range.",
    Reason.TOO_LARGE: "its answer would exceed the message limit. Lower model.max_depth or model.max_bin, or use "
    "fewer features.",
    Reason.FAULT: "it met an internal error. The details are in its own log.",
}


class Refusal(Exception):
    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


class Policy(Value):
    min_sites: PositiveInt = 3
    min_cell: PositiveInt = 5
    own_results: bool = False
    tree_histograms: bool = False
    max_epsilon: NonNegativeFloat = 10.0

    def objection(self, plan: Plan) -> Reason | None:
        """The first rule that the plan breaks."""
        if min(plan.group_sizes()) < self.min_sites:
            return Reason.MIN_SITES
        if plan.settings.min_cell < self.min_cell:
            return Reason.MIN_CELL
        if plan.own_results and not self.own_results:
            return Reason.OWN_RESULTS
        if not self.tree_histograms and plan.settings.exact_tree_models:
            return Reason.TREE_HISTOGRAMS
        return None
