"""Joining a run, agreeing keys, and the envelopes around every question and answer."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt

from common.models.baseline import Baseline
from common.models.numbers import Scaling
from common.models.predictors import Predictor
from common.models.saved import SavedModel
from common.privacy.lanes import Numbers, numbers_in
from common.protocol.plan import Plan
from common.protocol.policy import Policy, Reason
from common.protocol.questions.averaging import NetworkTraining
from common.protocol.questions.imputation import Imputation
from common.protocol.questions.kinds import Step
from common.protocol.questions.resampling import SampleModels
from common.protocol.questions.survival import Weighing
from common.protocol.questions.training import Boosting, Fold
from common.study import Study
from common.values import AnyArray, Ints, Value, digest_of, pack

Nonce = Annotated[bytes, Field(min_length=16, max_length=16)]
CheckedLayout = tuple[tuple[Literal["i", "u", "f", "w", "t"], tuple[NonNegativeInt, ...]], ...]
RunId = Annotated[str, Field(pattern=r"^\d{8}-\d{6}-[0-9a-f]{8}$")]


class Greeting(Value):
    certificate: str
    signature: bytes
    policy: Policy


class Hello(Step[Greeting]):
    """Discloses the hospital's certificate and policy."""

    nonce: Nonce

    def statement(self) -> bytes:
        return pack(("hello", self.nonce))


class Readiness(Value):
    checked: bool
    approved: bool


class Propose(Step[Readiness]):
    """Discloses whether the operator has checked the data against this study, and has approved. No data is read."""

    study: Study
    plan: Plan | None = None
    """Once all the hospitals are there."""
    run: RunId | None = None


class Offer(Value):
    public_key: bytes
    signature: bytes


class Opened(Value):
    offer: Offer
    data_tag: bytes


class Open(Step[Opened]):
    """Discloses a fresh public key, and a keyed hash that says only whether the data is the same as before."""

    run: RunId
    epoch: Nonce
    plan: Plan


def offer_statement(plan_digest: bytes, epoch: bytes, hospital: str, public_key: bytes) -> bytes:
    """What a hospital signs, so that the coordinator cannot swap its key or show its peers another plan."""
    return pack(("offer", plan_digest, epoch, hospital, public_key))


class Done(Value):
    pass


class Met(Value):
    checks: bool
    """Whether the hospital will check each question, and so needs the totals."""
    sealed_keys: dict[str, bytes] = Field(default_factory=dict)
    """From the first hospital of the roster: the tags' key, for each of the others alone."""


class Peers(Step[Met]):
    """Discloses nothing that the coordinator can read."""

    offers: dict[str, Offer]

    def digest(self) -> bytes:
        return digest_of(sorted((name, offer.public_key) for name, offer in self.offers.items()))


class Total(Value):
    """A group's shares, added up."""

    layout: CheckedLayout
    lanes: Ints
    occasion: tuple[bytes, int]
    """The digest of the keys that it was summed under, and its counter."""

    def numbers(self) -> list[Numbers]:
        return numbers_in(self.layout, self.lanes)


class Turn(Value):
    """What the analysis learned from one question, and the close calls that it then made, up to the next."""

    total: Total | None
    """None where each hospital's own answer was asked for."""
    choices: tuple[AnyArray, ...]


class Recap(Step[Done]):
    """Discloses nothing. It brings a checking hospital's own analysis up to date, and mostly rides with a question."""

    turns: tuple[bytes, ...] = ()
    """Each is a packed `Turn`."""
    sealed_keys: dict[str, bytes] = Field(default_factory=dict)


class Finish(Step[Done]):
    """Discloses nothing. The hospital keeps the model and its own tables, and forgets its keys."""

    model: SavedModel | None


Shared = Annotated[
    Predictor | Fold | NetworkTraining | Boosting | Imputation | SampleModels | Weighing | Baseline | Scaling,
    Field(discriminator="kind"),
]
"""What later questions refer to by name. A hospital that restarts is sent them again."""


class Envelope(Value):
    kind: str
    question: Any
    counter: int = 0
    among: tuple[str, ...] = ()
    """Who is in the sum, if not all hospitals of the same role. Any but the whole roster needs `own_results`."""
    shared: dict[str, Shared] = Field(default_factory=dict)
    recap: Recap | None = None


class Reply(Value):
    refusal: Reason | None = None
    stated: Any = None
    layout: CheckedLayout = ()
