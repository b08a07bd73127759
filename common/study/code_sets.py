"""Sets of diagnoses, drugs, procedures, tests and visits, by coding system."""

import re
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from common.study.features import Name
from common.yamlfile import YamlSection, close_name

Domain = Literal["condition", "drug", "procedure", "measurement", "observation", "visit", "death"]
MAX_RANGES = 200
OMOP, LOCAL, ENCOUNTER_CLASS = "OMOP", "local", "ActCode"


class System(NamedTuple):
    domain: Domain | None
    vocabularies: tuple[str, ...]
    """As OMOP names it and its national editions."""
    urls: tuple[str, ...] = ()
    """As FHIR does, without the scheme."""
    form: str = ""
    """Of a code without its dot, where each code begins with its parent's."""


_SID, _BFARM = "hl7.org/fhir/sid/", "fhir.de/CodeSystem/bfarm/"
SYSTEMS = {
    "ICD10": System(
        "condition",
        ("ICD10", "ICD10CM", "ICD10GM", "ICD10CN", "CIM10", "KCD7"),
        (f"{_SID}icd-10", f"{_SID}icd-10-cm", f"{_BFARM}icd-10-gm"),
        r"[A-Z]\d[0-9A-Z]{1,6}",
    ),
    "ICD9": System(
        "condition", ("ICD9CM",), (f"{_SID}icd-9", f"{_SID}icd-9-cm"), r"\d{3,5}|V\d{2,4}|E(0[0-3]|[89]\d)\d\d?"
    ),
    "ICD10PCS": System("procedure", ("ICD10PCS",), ("www.cms.gov/Medicare/Coding/ICD10",), r"[0-9A-Z]{3,7}"),
    "ICD9Proc": System("procedure", ("ICD9Proc",), (), r"\d{2,4}"),
    "OPCS4": System("procedure", ("OPCS4",), ("fhir.hl7.org.uk/Id/opcs-4",), r"[A-Z]\d{2,3}"),
    "OPS": System("procedure", ("OPS",), (f"{_BFARM}ops",), r"\d-[0-9A-Z]{2,6}"),
    "CPT4": System("procedure", ("CPT4",), ("www.ama-assn.org/go/cpt",)),
    "ATC": System("drug", ("ATC",), ("www.whocc.no/atc", f"{_BFARM}atc"), r"[A-Z](\d\d([A-Z]{1,2}|[A-Z]{2}\d\d)?)?"),
    "RxNorm": System("drug", ("RxNorm",), ("www.nlm.nih.gov/research/umls/rxnorm",)),
    "NDC": System("drug", ("NDC",), (f"{_SID}ndc",)),
    "CVX": System("drug", ("CVX",), (f"{_SID}cvx",)),
    "LOINC": System("measurement", ("LOINC",), ("loinc.org",)),
    "SNOMED": System(None, ("SNOMED",), ("snomed.info/sct",)),
    ENCOUNTER_CLASS: System("visit", (), ("terminology.hl7.org/CodeSystem/v3-ActCode",)),
    OMOP: System(None, ()),
    LOCAL: System(None, ()),
}
NUMBERED = ("SNOMED", "RxNorm", OMOP)
"""Their codes are serial numbers, so only a vocabulary can say which lie under another."""


def _key(name: str) -> str:
    return re.sub(r"^https?://|[\W_]", "", name.casefold())


_USUAL = {_key(other): name for name, one in SYSTEMS.items() for other in (name, *one.vocabularies, *one.urls)}


def usual_system(name: str) -> str:
    """`ICD-10-CM` and its URL are ICD10. One that is not known keeps its name."""
    return _USUAL.get(_key(name), name.strip())


def is_nested(system: str) -> bool:
    return system in SYSTEMS and bool(SYSTEMS[system].form)


def bare_code(system: str, code: str) -> str:
    """As it is compared. A spreadsheet turns 038.9 into 38.9, and some editions mark a code with a dagger or a star."""
    if not is_nested(system):
        return code.strip().removesuffix(".0") if system in NUMBERED else code.strip()
    head, dot, tail = code.strip().upper().rstrip("*+!†.- ").partition(".")
    return (head.zfill({"ICD9": 3, "ICD9Proc": 2}.get(system, 0)) if dot and head.isdecimal() else head) + tail


class Pattern(NamedTuple):
    first: str
    last: str
    with_subcodes: bool

    @classmethod
    def of(cls, system: str, text: str) -> Pattern:
        ends = re.split(r"\s*(?:\.\.|[-\u2013](?=\s*\w))\s*" if system.startswith("ICD") else r"\s*\.\.\s*", text)
        codes = [bare_code(system, end.removesuffix("*")) for end in ends]
        is_wide = len(ends) > 1 or text.endswith("*")
        if (
            len(ends) > 2
            or codes != sorted(codes)
            or any("*" in code for code in codes)
            or not (all(codes) or text == "*")
        ):
            raise ValueError(f"{text!r} is no code, prefix such as I21*, or rising range such as I20..I25.")
        if system in NUMBERED and not text.isdecimal():
            raise ValueError(
                f"{text!r}: the codes of {system} are numbers. For those under one, say `descendants: yes`."
            )
        if system in ("ICD10", "ICD9") and any(
            re.search(r"[\W_]|^...X$" if system == "ICD9" else r"[\W_]|^\d|^...X+$", code) for code in codes
        ):
            raise ValueError(f"{text!r} is no code of {system}. Write I21 or 410 for a code and all under it.")
        return cls(codes[0], codes[-1], is_wide or is_nested(system))


Codes = Annotated[
    tuple[Name, ...], BeforeValidator(lambda one: [one] if isinstance(one, str | int) else one), Field(min_length=1)
]


class CodeSet(YamlSection):
    """Written with each system as a key of its own."""

    codes: dict[Name, Codes] = Field(default_factory=dict)
    domain: Domain | None = None
    descendants: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_systems(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "codes" in data:
            return data
        own = {key: value for key, value in data.items() if key in cls.model_fields}
        return own | {"codes": {key: value for key, value in data.items() if key not in own}}

    @model_validator(mode="after")
    def _parses(self) -> Self:
        if sum(one.first != one.last for _, one in self.patterns) > MAX_RANGES:
            raise ValueError(f"a set may have {MAX_RANGES} ranges at most.")
        return self

    @property
    def patterns(self) -> list[tuple[str, Pattern]]:
        systems = ((usual_system(name), texts) for name, texts in self.codes.items())
        return [(system, Pattern.of(system, text)) for system, texts in systems for text in texts]

    @property
    def systems(self) -> set[str]:
        return set(map(usual_system, self.codes))

    @property
    def is_wide(self) -> bool:
        """Whether it takes in what a vocabulary puts under its codes, as a drug lies under its class in ATC."""
        return self.descendants or "ATC" in self.systems

    @property
    def kind(self) -> Domain | None:
        """Its domain, as it is stated or as its systems imply."""
        implied = {SYSTEMS[name].domain for name in self.systems & SYSTEMS.keys()} - {None}
        return self.domain or (implied.pop() if len(implied) == 1 else None)

    @property
    def fault(self) -> str | None:
        """As a study's."""
        if unknown := sorted(name for name in self.systems - SYSTEMS.keys() if ":" not in name):
            hint = close_name(unknown[0], SYSTEMS)
            return f"{unknown[0]!r} is no coding system.{hint} Give a URL, or one of {', '.join(SYSTEMS)}."
        return None if self.kind else "say where such rows are: `domain: condition`, `drug`, `procedure` and so on."

    def with_codes_of(self, other: CodeSet) -> CodeSet:
        codes = {name: (*self.codes.get(name, ()), *other.codes.get(name, ())) for name in self.codes | other.codes}
        descendants = self.descendants or other.descendants
        return CodeSet(codes=codes, domain=other.domain or self.kind, descendants=descendants)

    def __str__(self) -> str:
        codes = "; ".join(f"{name} {', '.join(texts)}" for name, texts in self.codes.items())
        return (codes or "each hospital's own codes") + ", with descendants" * self.descendants


def _visits(concepts: tuple[str, ...], classes: tuple[str, ...]) -> CodeSet:
    return CodeSet(codes={OMOP: concepts, ENCOUNTER_CLASS: classes})


DEATH = "death"
BUILT_IN = {
    "inpatient": _visits(("9201", "262", "8717"), ("IMP", "ACUTE", "NONAC")),
    "emergency": _visits(("9203", "262", "8870"), ("EMER",)),
    "outpatient": _visits(("9202", "8756"), ("AMB",)),
    DEATH: CodeSet(domain="death"),
}


class Index(YamlSection):
    """The event that makes someone a patient of the study, and from which time is counted."""

    first: Name | None = None
    each: Name | None = None

    @model_validator(mode="after")
    def _has_one_set(self) -> Self:
        if bool(self.first) == bool(self.each):
            raise ValueError("give either `first` or `each`, with the name of a code set.")
        return self

    @property
    def code_set(self) -> str:
        return str(self.first or self.each)
