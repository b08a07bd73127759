"""The parts of FHIR R4's resources that are read, and the lines of a bulk export that hold them."""

import io
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec
import pyarrow as pa

from client.data.streams import DAMAGED, text_files
from common.errors import DataError

_LONGEST_LINE = 1 << 28


class _Element(msgspec.Struct, rename="camel", gc=False, frozen=True):
    pass


class Coding(_Element, frozen=True):
    system: str = ""
    code: str = ""


class CodeableConcept(_Element, frozen=True):
    coding: tuple[Coding, ...] = ()


class Reference(_Element, frozen=True):
    reference: str = ""

    @property
    def id(self) -> str:
        """Of `Patient/7`, a whole URL, a version or `urn:uuid:7`."""
        return self.reference.partition("/_history/")[0].rpartition("/")[2].removeprefix("urn:uuid:")


class Period(_Element, frozen=True):
    start: str = ""
    end: str = ""


class Amount(_Element, frozen=True):
    value: float | None = None
    comparator: str = ""
    unit: str = ""
    system: str = ""
    code: str = ""


class Valued(_Element, frozen=True):
    code: CodeableConcept = CodeableConcept()
    value_quantity: Amount | None = None
    value_integer: int | None = None


class Identifier(_Element, frozen=True):
    system: str = ""
    value: str = ""


class PatientLink(_Element, frozen=True):
    other: Reference = Reference()
    type: str = ""


class _Meta(_Element, frozen=True):
    last_updated: str = ""


class _Typed(_Element, frozen=True):
    resource_type: str = "no resource"


class Contained(_Typed, frozen=True):
    id: str = ""
    code: msgspec.Raw = msgspec.Raw(b"{}")


class Resource(_Typed, frozen=True):
    id: str = ""
    meta: _Meta = _Meta()
    status: str = ""
    modifier_extension: tuple[msgspec.Raw, ...] = ()


class Patient(Resource, frozen=True):
    gender: str = ""
    birth_date: str = ""
    deceased_date_time: str = ""
    deceased_boolean: bool = False
    identifier: tuple[Identifier, ...] = ()
    link: tuple[PatientLink, ...] = ()


class Medication(Resource, frozen=True):
    code: CodeableConcept = CodeableConcept()


class Encounter(Resource, frozen=True):
    subject: Reference = Reference()
    kind: Coding = msgspec.field(name="class", default=Coding())
    type: tuple[CodeableConcept, ...] = ()
    service_type: CodeableConcept = CodeableConcept()
    period: Period = Period()
    part_of: Reference | None = None


class Event(Resource, frozen=True):
    """A condition, procedure, observation or use of a medicine. Each type has only some of these."""

    subject: Reference = Reference()
    encounter: Reference = Reference()
    context: Reference = Reference()
    code: CodeableConcept = CodeableConcept()
    verification_status: CodeableConcept = CodeableConcept()
    intent: str = ""
    do_not_perform: bool = False
    medication_codeable_concept: CodeableConcept | None = None
    medication_reference: Reference | None = None
    contained: tuple[Contained, ...] = ()
    value_quantity: Amount | None = None
    value_integer: int | None = None
    component: tuple[Valued, ...] = ()
    onset_date_time: str = ""
    onset_period: Period = Period()
    onset_age: Amount | None = None
    onset_range: Period | None = None
    onset_string: str = ""
    abatement_date_time: str = ""
    value_boolean: bool = True
    data_absent_reason: CodeableConcept | None = None
    recorded_date: str = ""
    date_asserted: str = ""
    performed_date_time: str = ""
    performed_period: Period = Period()
    effective_date_time: str = ""
    effective_instant: str = ""
    effective_period: Period = Period()
    authored_on: str = ""
    when_handed_over: str = ""

    @property
    def time(self) -> str:
        return (
            self.effective_date_time or self.onset_date_time or self.performed_date_time or self.authored_on
            or self.effective_instant or self.when_handed_over
            or (self.effective_period.end if self.resource_type == "Observation" else "")
            or self.effective_period.start or self.onset_period.start or self.performed_period.start
        )  # fmt: skip

    @property
    def began_earlier(self) -> bool:
        """Whether, with no date of its own, it is not as new as its record."""
        return bool(self.onset_age or self.onset_range or self.onset_string or self.abatement_date_time)


_KINDS: dict[str, type[Resource]] = {"Patient": Patient, "Medication": Medication, "Encounter": Encounter}


def _lines(path: Path) -> Iterator[tuple[str, int, bytes]]:
    for file in text_files(path, path.name, None):
        with file.limited(1) as stream:
            reader = io.BufferedReader(stream, 1 << 20)
            for number, line in enumerate(iter(lambda: reader.readline(_LONGEST_LINE), b""), 1):  # noqa: B023
                if line := line.removeprefix(b"\xef\xbb\xbf").strip():
                    yield file.label, number, line


def read_resources(folder: Path, types: Collection[str], counts: Counter[str]) -> Iterator[Resource]:
    """Those of these types, in whichever files they are. All are counted."""
    files = sorted(path for path in folder.rglob("[!.]*") if {".ndjson", ".jsonl"} & set(map(str.lower, path.suffixes)))
    if not files:
        raise DataError(f"{folder} is no folder of .ndjson or .ndjson.gz files, as a FHIR bulk export is.")
    typed, decoders = (
        msgspec.json.Decoder(_Typed),
        {name: msgspec.json.Decoder(_KINDS.get(name, Event)) for name in types},
    )
    for path in files:
        label, number = path.name, 0
        try:
            for label, number, line in _lines(path):  # noqa: B007
                counts[name := typed.decode(line).resource_type] += 1
                if decoder := decoders.get(name):
                    yield decoder.decode(line)
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise DataError(f"{label}, line {number}: this is no FHIR R4 resource in UTF-8 ({error}).") from None
        except (*DAMAGED, pa.ArrowInvalid) as error:
            raise DataError(f"Cannot read {path}: {error}. Is it cut short?") from None
    if counts["Bundle"]:
        raise DataError(f"{folder} holds bundles, whose entries would not be read. Export a resource on each line.")
