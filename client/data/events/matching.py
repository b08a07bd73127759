"""Which of the study's sets a code is in, and whether a set can see this hospital's rows at all."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

from client.data.findings import Findings
from client.data.mapping import DataMapping
from client.data.table import listing
from common.errors import DataError
from common.study import Study
from common.study.code_sets import BUILT_IN, CodeSet, Domain, bare_code, usual_system

Systems = Counter[tuple[Domain | None, frozenset[str]]]
"""How many rows of each domain are coded in each combination of systems."""


def sets_here(study: Study, mapping: DataMapping, names: Iterable[str]) -> dict[str, CodeSet]:
    """With the site's own codes. A series that names no set has one of its own name, which the site fills."""
    known, empty = study.code_sets | BUILT_IN, CodeSet(domain="measurement")
    return {name: known.get(name, empty).with_codes_of(mapping.codes.get(name, CodeSet())) for name in names}


def system_here(mapping: DataMapping, name: str) -> str:
    return usual_system(mapping.systems.get(name, name))


class CodeIndex:
    def __init__(self, sets: Mapping[str, CodeSet]) -> None:
        self._exact, self._prefixes = (defaultdict[tuple[str, str], set[str]](set) for _ in range(2))
        self._ranges = defaultdict[str, list[tuple[str, str, str]]](list)
        for name, one in sets.items():
            for system, (first, last, with_subcodes) in one.patterns:
                if first != last:
                    self._ranges[system].append((first, last, name))
                else:
                    (self._prefixes if with_subcodes else self._exact)[system, first].add(name)
        self._lengths = sorted({len(code) for _, code in self._prefixes})

    def sets_of(self, system: str, written: str) -> set[str]:
        code = bare_code(system, written)
        names = {
            name for first, last, name in self._ranges.get(system, ()) if first <= code and code[: len(last)] <= last
        }
        prefixed = (self._prefixes.get((system, code[:length]), ()) for length in self._lengths)
        return names.union(self._exact.get((system, code), ()), *prefixed)

    def sets_of_any(self, systems: Iterable[str], written: str) -> tuple[set[str], bool]:
        """For a code that could be in any of these, and whether it matters in which."""
        found = [self.sets_of(system, written) for system in systems]
        return set[str]().union(*found), any(one != found[0] for one in found)


def account_for_systems(sets: Mapping[str, CodeSet], systems: Systems, where: str, findings: Findings) -> None:
    """A row in a system that a set has no code in can never match, whatever it says."""
    blind = defaultdict[tuple[str, int], list[str]](list)
    for name, one in sets.items():
        rows = {key: count for key, count in systems.items() if key[0] in (one.kind, None)}
        unseen = {key: count for key, count in rows.items() if not key[1] & one.systems}
        others = ", ".join(sorted({system for _, some in unseen for system in some or ["no system"]}))
        if len(unseen) == len(rows):
            has = f"those here are in {others}" if rows else "there are none here"
            findings.problems.append(
                f"{where}: {name} is {one.kind} codes in {', '.join(sorted(one.systems)) or 'no system'}, and {has}. "
                f"Give this hospital's under `codes: {{{name}: ...}}`, name a system under `systems`, or call its "
                "variables absent."
            )
        elif unseen and one.kind != "measurement":
            blind[others, sum(unseen.values())].append(name)
    for (others, count), names in blind.items():
        findings.doubts.append(
            f"{where}: {count:,} rows are coded only in {others}, and so are never in {listing(names, len(names))}. "
            "If they could be, add such codes under `codes`."
        )


def require_descendants_known(sets: Mapping[str, CodeSet], systems: Collection[str], mapping: DataMapping) -> None:
    """Or this hospital would count fewer rows than one with OMOP does."""
    for name, one in sets.items():
        listed = mapping.codes[name].systems if name in mapping.codes else set()
        shared = {"SNOMED", "RxNorm"} & one.systems & set(systems) - listed
        if shared and one.is_wide and not mapping.vocabulary:
            raise DataError(
                f"The set {name} takes in all that lies under its {min(shared)} codes. Name a folder with OMOP's "
                f"CONCEPT and CONCEPT_ANCESTOR as `vocabulary`, or list those codes under `codes: {{{name}: ...}}`."
            )
