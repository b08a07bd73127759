"""Words that exports commonly use, in English and a few other languages."""

import re

from client.data.table import plain


def _set_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


NO_VALUE_WORDS = _set_of(
    "? . - -- n/a n.a. n.a nan null missing unknown unk nd n.d. nk k.a. unbekannt inconnu desconocido"
) | {"not done", "not recorded", "not known", "not available"}
YES = _set_of("ja j oui si sí sim 是 t x present positive pos dead died deceased expired")
NO = frozenset(
    ["nein", "nee", "non", "não", "nao", "否", "f", "absent", "negative", "neg", "alive", "survived", "living"]
)

_ALIKE = (
    "age alter edad âge eta leeftijd 年龄",
    "sex gender male female geschlecht sexo sexe 性别",
    "death died dead deceased expired mortality verstorben tod deces fallecido",
    "sbp systolic sysbp sys",
    "dbp diastolic diabp",
    "pulse hr heartrate puls herzfrequenz",
    "temperature temp temperatur temperatura",
    "rr resprate respiratoryrate",
    "weight wt gewicht peso poids",
    "height ht grösse talla",
    "creatinine creat crea kreatinin",
    "haemoglobin hemoglobin hb hgb",
    "platelets plt thrombocytes",
    "smoker smoking raucher",
)
_LEVELS_ALIKE = ("male m man männlich homme hombre masculino 男", "female f w woman weiblich femme mujer femenino 女")
_USUAL, _USUAL_LEVEL = (
    {word: group.split()[0] for group in groups for word in group.split()} for groups in (_ALIKE, _LEVELS_ALIKE)
)

_PERSON = re.compile(
    r"((patient|pat|pt|subject|person|record|study|case|participant|unique|p) ?)*(id|pid|no|nr|number|identifier)"
    r"|mrn|patient|subject|obs|patientennummer"
)
_SITE = re.compile(r"(hospital|hosp|site|cent(er|re)|clinic|klinik) ?(id|num|number|no|code|name)?")
_ID_OF_SOMETHING = re.compile(r"(patient|person|stay|visit|encounter|admission|episode|case|ward|sample)id$")
_IDENTIFYING = _set_of(
    "id mrn name surname firstname lastname vorname nachname initials address street zip postcode plz city town "
    "phone email ssn nhs passport insurance doctor physician surgeon consultant nurse dob birth birthdate born "
    "room bed"
)
_OUTCOMES = ("outcome", "death", "event", "status", "severity", "y")


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def usual_words(name: str) -> set[str]:
    whole = "".join(found := words(name))
    return {_USUAL[whole]} if whole in _USUAL else {_USUAL.get(word, word) for word in found}


def usual_level(text: str) -> str:
    return _USUAL_LEVEL.get(plain(text), plain(text))


def names_a_person(name: str) -> bool:
    return bool(_PERSON.fullmatch(" ".join(words(name))))


def names_a_stay(name: str) -> bool:
    return bool(re.search(r"(stay|admission|hadm|episode)(id|no|nr|number)$", "".join(words(name))))


def names_a_site(name: str) -> bool:
    return bool(_SITE.fullmatch(" ".join(words(name))))


def may_identify(name: str) -> bool:
    whole = "".join(words(name))
    return bool(_IDENTIFYING & {*words(name), whole} or _ID_OF_SOMETHING.search(whole)) or names_a_person(name)


def rank_as_outcome(name: str) -> int:
    """The lower the likelier."""
    return next((rank for rank, word in enumerate(_OUTCOMES) if word in usual_words(name)), len(_OUTCOMES))
