"""A set's codes as OMOP's concepts, and back."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from client.data.events.matching import CodeIndex
from client.data.findings import Findings
from client.data.mapping import DataMapping
from client.data.table import listing
from client.data.warehouses.folder import Folder
from client.data.warehouses.stores import Store
from common.errors import DataError
from common.study.code_sets import BUILT_IN, NUMBERED, OMOP, SYSTEMS, CodeSet, bare_code, usual_system

_COLUMNS = ("concept_id", "vocabulary_id", "concept_code", "domain_id")


class Concept(NamedTuple):
    id: int
    system: str
    code: str
    domain: str


class Vocabulary:
    def __init__(self, store: Store, findings: Findings) -> None:
        self._store, self._findings = store, findings

    def _where(self, column: str, values: Collection[object]) -> list[Concept]:
        if not values or not self._store.has("concept"):
            return []
        rows = self._store.select("concept", _COLUMNS, any_of={column: values}).rows
        systems = {name: usual_system(name or "") for name in rows["vocabulary_id"].unique().to_pylist()}
        found = zip(*(rows[name].to_pylist() for name in _COLUMNS), strict=True)
        return [Concept(id_, systems[name], code or "", (domain or "").lower()) for id_, name, code, domain in found]

    def concepts(self, ids: Collection[int]) -> list[Concept]:
        return self._where("concept_id", ids)

    def _named(self, sets: Mapping[str, CodeSet]) -> dict[str, set[int]]:
        ids = {name: {int(own.first) for system, own in one.patterns if system == OMOP} for name, one in sets.items()}
        systems = set().union(*(one.systems for one in sets.values()))
        vocabularies = {
            name
            for system in systems - {OMOP}
            for name in (SYSTEMS[system].vocabularies if system in SYSTEMS else [system])
        }
        index, known = CodeIndex(sets), set[tuple[str, str]]()
        for concept in self._where("vocabulary_id", vocabularies):
            for name in index.sets_of(concept.system, concept.code):
                ids[name].add(concept.id)
                known.add((concept.system, bare_code(concept.system, concept.code)))
        for name, one in sets.items():
            exact = ((system, own.first) for system, own in one.patterns if not own.with_subcodes)
            if lacking := [
                f"{system} {code}"
                for system, code in exact
                if SYSTEMS.get(system, SYSTEMS[OMOP]).vocabularies and (system, code) not in known
            ]:
                self._findings.note(
                    f"{name}: codes that the vocabulary lacks ({listing(lacking, len(lacking))})", len(lacking)
                )
        return ids

    def ids(self, sets: Mapping[str, CodeSet]) -> dict[str, set[int]]:
        ids, has_ancestors = self._named(sets), self._store.has("concept_ancestor")
        widened = [name for name, one in sets.items() if ids[name] and one.is_wide]
        if widened and not has_ancestors:
            raise DataError(
                f"{self._store.label} has no concept_ancestor, for the descendants of {widened[0]}. Give `vocabulary`."
            )
        widened += [name for name in sets if name in BUILT_IN and has_ancestors]
        if tops := set[int]().union(*(ids[name] for name in widened)):
            columns, under = ("ancestor_concept_id", "descendant_concept_id"), defaultdict[int, list[int]](list)
            rows = self._store.select("concept_ancestor", columns, any_of={columns[0]: tops}).rows
            for top, descendant in zip(*(rows[name].to_pylist() for name in columns), strict=True):
                under[top].append(descendant)
            ids |= {name: ids[name].union(*(under[top] for top in ids[name])) for name in widened}
        return ids


def with_descendants(
    sets: Mapping[str, CodeSet], mapping: DataMapping, base: Path, findings: Findings
) -> dict[str, CodeSet]:
    """For a source that has codes and no concepts."""
    wide = {name: one for name, one in sets.items() if one.is_wide and one.systems & {*NUMBERED, "ATC"}}
    if not wide or not mapping.vocabulary:
        return dict(sets)
    vocabulary = Vocabulary(Folder(base / Path(mapping.vocabulary).expanduser(), mapping.vocabulary), findings)
    ids = vocabulary.ids(wide)
    concepts = [one for one in vocabulary.concepts(set[int]().union(*ids.values())) if one.system in NUMBERED]
    for name, one in wide.items():
        codes = defaultdict[str, list[str]](list)
        for concept in (concept for concept in concepts if concept.id in ids[name]):
            codes[concept.system].append(concept.code)
        if not codes:
            raise DataError(f"{mapping.vocabulary} has none of the codes of {name}, and so none of their descendants.")
        wide[name] = one.with_codes_of(CodeSet.model_validate({"codes": codes}))
    return {**sets, **wide}
