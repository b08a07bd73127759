"""A FHIR R4 bulk export, read in one pass."""

import math
from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from client.data.dates import DAY
from client.data.events.history import UNTOLD, Records
from client.data.events.matching import CodeIndex, Systems, account_for_systems, require_descendants_known, system_here
from client.data.findings import Findings
from client.data.mapping import DataMapping
from client.data.table import Indices
from client.data.warehouses import resources
from client.data.warehouses.resources import (
    CodeableConcept,
    Coding,
    Encounter,
    Event,
    Medication,
    Patient,
    Resource,
    Valued,
)
from client.data.warehouses.vocabulary import with_descendants
from client.data.warehouses.warehouse import Found, People, Periods
from common.errors import DataError
from common.study.code_sets import DEATH, CodeSet, Domain, bare_code
from common.values import Array

_MEDICINES = ("MedicationRequest", "MedicationAdministration", "MedicationStatement", "MedicationDispense")
_DOMAINS: dict[str, Domain] = {
    "Condition": "condition",
    "Procedure": "procedure",
    "Observation": "measurement",
    "Encounter": "visit",
}
_DOMAINS |= dict.fromkeys(_MEDICINES, "drug")
_VOID = frozenset(
    {"entered-in-error", "refuted", "cancelled", "not-done", "not-taken", "declined", "draft", "intended", "planned"}
    | {"preparation", "proposal", "plan", "option"}
)
_UCUM = "http://unitsofmeasure.org"


class _Span(NamedTuple):
    start: float = -math.inf
    end: float = math.inf
    offset: float = math.nan


@lru_cache(maxsize=1 << 16)
def _span(text: str) -> _Span:
    """A year or a month alone may be any day of it."""
    if not text:
        return _Span()
    try:
        if len(text) in (4, 7):
            first = np.datetime64(text)
            start, after = (
                one.astype("datetime64[s]").astype(float)
                for one in (first, first + np.timedelta64(1, "Y" if len(text) == 4 else "M"))
            )
            return _Span(start, after - DAY)
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise DataError(f"{text[:40]!r} is no FHIR date or time.") from None
    local, offset = moment.replace(tzinfo=UTC).timestamp(), moment.utcoffset()
    return _Span(local, local, math.nan if offset is None else offset.total_seconds())


def _updated(resource: Resource) -> float:
    start, _, offset = _span(resource.meta.last_updated)
    return start - (offset if offset == offset else 0)


def _drop_outdated(kept: dict[str, dict[str, Resource]], unneeded: Array, updated: Array) -> None:
    """A later version may have another code. Of those, only a hash of the id and the time are held."""
    keys = {hash((kind, key)): (kind, key) for kind, own in kept.items() for key in own} if len(unneeded) else {}
    for place in np.flatnonzero(np.isin(unneeded, list(keys))):
        kind, key = keys[unneeded[place]]
        if key in kept[kind] and _updated(kept[kind][key]) < updated[place]:
            del kept[kind][key]


def _is_void(resource: Resource) -> bool:
    if resource.status in _VOID or resource.modifier_extension:
        return True
    return isinstance(resource, Event) and (
        resource.do_not_perform
        or not resource.value_boolean
        or bool(resource.data_absent_reason and not resource.component)
        or resource.intent in _VOID
        or any(one.code in _VOID for one in resource.verification_status.coding)
    )


class _Hit(NamedTuple):
    subject: str
    code: int
    span: _Span
    recorded: float = math.nan
    stop: float = math.nan
    value: str | None = None
    unit: str | None = None
    is_date: bool = False


def _value(part: Event | Valued) -> tuple[str | None, str | None]:
    if not (quantity := part.value_quantity) or quantity.value is None:
        return None if part.value_integer is None else str(part.value_integer), None
    unit = (quantity.code if quantity.system == _UCUM else "") or quantity.unit or quantity.code
    return f"{quantity.comparator}{quantity.value!r}", unit or None


class Fhir:
    has_deaths = True

    def __init__(self, mapping: DataMapping, base: Path, sets: Mapping[str, CodeSet], findings: Findings) -> None:
        self.label, self._mapping, self._folder, self._findings = (
            str(mapping.fhir),
            mapping,
            mapping.path(base),
            findings,
        )
        self._sets = with_descendants(
            {name: one for name, one in sets.items() if name != DEATH}, mapping, base, findings
        )
        self._index, self._systems, self._coded = CodeIndex(self._sets), Systems(), cache(self._code)
        self._kinds = {
            name: "measurement" if one.kind == "observation" else one.kind for name, one in self._sets.items()
        }

    def _code(self, domain: Domain, codings: tuple[Coding, ...]) -> tuple[list[str], frozenset[str], int]:
        """The sets that a concept is in, its systems, and a number for it."""
        own = [(system_here(self._mapping, one.system), one.code) for one in codings if one.code]
        names = {
            name for system, code in own for name in self._index.sets_of(system, code) if self._kinds[name] == domain
        }
        return (
            sorted(names),
            frozenset(system for system, _ in own if system),
            hash(frozenset(bare_code(*pair) for pair in own)),
        )

    def _is_needed(self, resource: Resource) -> bool:
        """What a medicine is may be in a file that is yet to come."""
        if not isinstance(resource, Event) or resource.medication_reference:
            return True
        domain, is_needed = _DOMAINS[resource.resource_type], False
        concepts = [resource.medication_codeable_concept or resource.code, *(one.code for one in resource.component)]
        for concept in concepts:
            names, systems, _ = self._coded(domain, concept.coding)
            self._systems[domain, systems] += 1
            is_needed = is_needed or bool(names)
        return is_needed

    @cached_property
    def _resources(self) -> dict[str, dict[str, Any]]:
        """By type and id: those that are needed, each in its latest version."""
        types = {name for name, domain in _DOMAINS.items() if domain in self._kinds.values()}
        types |= {"Patient", "Encounter", *["Medication"] * ("drug" in self._kinds.values())}
        kept: dict[str, dict[str, Resource]] = {name: {} for name in types}
        counts, void, repeats = Counter[str](), Counter[str](), 0
        unneeded, updated = array("q"), array("d")
        for number, resource in enumerate(resources.read_resources(self._folder, types, counts)):
            own, key = kept[resource.resource_type], resource.id or f"#{number}"
            if is_void := _is_void(resource):
                void[resource.resource_type] += 1
            if is_void or self._is_needed(resource) or key in own:
                repeats += key in own
                if key not in own or _updated(resource) >= _updated(own[key]):
                    own[key] = resource
            elif resource.meta.last_updated:
                unneeded.append(hash((resource.resource_type, key)))
                updated.append(_updated(resource))
        _drop_outdated(kept, np.array(unneeded), np.array(updated))
        if not counts["Patient"]:
            raise DataError(f"{self.label} has no Patient.")
        for name, count in void.items():
            self._findings.note(f"{name}: left out, as in error, refuted, not done or modified by an extension", count)
        self._findings.note(f"{self.label}: earlier versions or copies of a resource, left out", repeats)
        others = counts.keys() - types
        self._findings.note(
            f"{self.label}: resources that are not needed ({', '.join(sorted(others))})",
            sum(map(counts.__getitem__, others)),
        )
        return {name: {key: one for key, one in own.items() if not _is_void(one)} for name, own in kept.items()}

    @cached_property
    def _places(self) -> dict[str, int]:
        """Of each patient among the people. A record that was merged into another has that one's."""
        patients: dict[str, Patient] = self._resources["Patient"]
        merged = {
            key: link.other.id
            for key, one in patients.items()
            for link in one.link
            if link.type == "replaced-by" and link.other.id in patients
        }
        places = {key: place for place, key in enumerate(sorted(patients.keys() - merged.keys()))}
        while found := {key: places[other] for key, other in merged.items() if key not in places and other in places}:
            places |= found
        return places

    def _identifier(self, patient: Patient) -> str | None:
        """Of the system that the site calls `id`, or else the only one."""
        named = {system for system, meaning in self._mapping.systems.items() if meaning == "id"}
        values = {one.value for one in patient.identifier if one.value and (one.system in named or not named)}
        return values.pop() if len(values) == 1 else None

    @cached_property
    def people(self) -> People:
        keys = list(self._places)[: max(self._places.values(), default=-1) + 1]
        patients: list[Patient] = [self._resources["Patient"][key] for key in keys]
        born = np.full((3, len(keys)), np.nan)
        for place, patient in enumerate(patients):
            if patient.birth_date and _span(patient.birth_date):
                parts = patient.birth_date[:10].split("-")
                born[: len(parts), place] = parts
        sexes = pa.array([one.gender if one.gender in ("female", "male") else None for one in patients], pa.string())
        self._findings.note("people whose gender is neither female nor male", sexes.null_count)
        identifiers = pa.array(map(self._identifier, patients), pa.string())
        return People({"person_id": pa.array(keys, pa.string()), "identifier": identifiers, "sex": sexes}, born)

    def _medicine(self, event: Event) -> CodeableConcept:
        assert event.medication_reference
        if inside := [one for one in event.contained if f"#{one.id}" == event.medication_reference.reference]:
            return msgspec.json.decode(inside[0].code, type=CodeableConcept)
        medication: Medication | None = self._resources["Medication"].get(event.medication_reference.id)
        return medication.code if medication else CodeableConcept()

    def _event_hits(self, domain: Domain, event: Event) -> Iterator[tuple[str, _Hit]]:
        """What has no date of its own came during its encounter. A diagnosis is coded when that ends."""
        visit: Encounter | None = self._resources["Encounter"].get(event.encounter.id or event.context.id)
        text, recorded = event.time, event.recorded_date or event.date_asserted
        when = math.nan
        if not recorded and (not text or domain == "condition"):
            recorded = visit.period.end if visit else ""
            when = math.inf if visit else UNTOLD if event.encounter.reference else when
        known = _span(recorded)
        if not text and event.began_earlier:
            span = _Span(end=_span(event.abatement_date_time or recorded).end)
        else:
            during = visit.period.start if visit and domain != "measurement" else ""
            span = _span(text := text or event.recorded_date or during)
        if recorded:
            span = span._replace(offset=known.offset) if math.isnan(span.offset) else span
            when = known.end + np.nan_to_num(span.offset - known.offset)
        concept = event.medication_codeable_concept or event.code
        if event.medication_reference:
            self._systems[domain, self._coded(domain, (concept := self._medicine(event)).coding)[1]] += 1
        parts: list[tuple[CodeableConcept, Event | Valued]] = [
            (concept, event),
            *((one.code, one) for one in event.component),
        ]
        for coded, part in parts:
            names, _, code = self._coded(domain, coded.coding)
            for name in names:
                yield name, _Hit(event.subject.id, code, span, when, math.nan, *_value(part), "T" not in text)

    def _visit_hits(self, visit: Encounter) -> Iterator[tuple[str, _Hit]]:
        """A move between wards is part of another encounter, and no visit of its own."""
        if not visit.part_of:
            codings = (visit.kind, *(coding for one in (*visit.type, visit.service_type) for coding in one.coding))
            names, systems, code = self._coded("visit", codings)
            self._systems["visit", systems] += 1
            stop = _span(visit.period.end).end if len(visit.period.end) > 7 else math.nan
            yield from ((name, _Hit(visit.subject.id, code, _span(visit.period.start), stop=stop)) for name in names)

    @cached_property
    def _hits(self) -> dict[str, list[_Hit]]:
        hits: dict[str, list[_Hit]] = {name: [] for name in self._sets}
        for kind, domain in _DOMAINS.items():
            for one in self._resources.get(kind, {}).values():
                for name, hit in self._visit_hits(one) if kind == "Encounter" else self._event_hits(domain, one):
                    hits[name].append(hit)
        require_descendants_known(self._sets, {system for _, some in self._systems for system in some}, self._mapping)
        sets = {name: one.model_copy(update={"domain": self._kinds[name]}) for name, one in self._sets.items()}
        account_for_systems(sets, self._systems, self.label, self._findings)
        dead = (one for one in self._resources["Patient"].values() if one.deceased_date_time or one.deceased_boolean)
        return hits | {DEATH: [_Hit(one.id, 0, _span(one.deceased_date_time)) for one in dead]}

    def _found(self, name: str) -> Found:
        hits = [one for one in self._hits[name] if one.subject in self._places]
        if self._hits[name] and not hits:
            raise DataError(
                f"{self.label}: no subject of {name}, such as {self._hits[name][0].subject!r}, is among the patients."
            )
        self._findings.note(
            f"{name}: resources left out, whose subject is not among the patients", len(self._hits[name]) - len(hits)
        )
        subjects, codes, spans, recorded, stop, value, unit, is_date = (
            zip(*hits, strict=True) if hits else [()] * len(_Hit._fields)
        )
        start, end, offset = np.array(spans, float).reshape(-1, 3).T.copy()
        who = np.array([self._places[key] for key in subjects], int)
        more = {"stop": pa.array(stop, pa.float64()), "is_date": pa.array(is_date, pa.bool_())}
        more |= {"value": pa.array(value, pa.string()), "unit": pa.array(unit, pa.string())}
        return Found(Records(who, np.array(codes, np.int64), start, end, np.array(recorded, float), offset), more)

    def index(self, sets: Mapping[str, CodeSet]) -> list[Found]:
        return [self._found(name) for name in sets]

    def find(self, sets: Mapping[str, CodeSet], series: Collection[str], among: Indices) -> dict[str, list[Found]]:
        return {name: [self._found(name)] for name in sets}

    def periods(self, among: Indices) -> Periods | None:
        """From a patient's first encounter to the last."""
        visits = [
            one for one in self._resources["Encounter"].values() if one.subject.id in self._places and one.period.start
        ]
        who = np.array([self._places[one.subject.id] for one in visits], int)
        start, end = np.full((2, self.people.born.shape[1]), np.nan)
        np.fmin.at(start, who, [_span(one.period.start).end for one in visits])
        np.fmax.at(end, who, [_span(one.period.end or one.period.start).start for one in visits])
        return Periods(np.arange(len(start)), start, end) if visits else None
