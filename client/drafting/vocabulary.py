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
    r"|mrn|patient|subject|obs|patientin|paciente|nhc|ipp|bsn|(patienten|pat|fall) ?(nummer|nr|id)"
)
_SITE = re.compile(r"(hospital|hosp|site|cent(er|re)|clinic|klinik) ?(id|num|number|no|code|name)?")
_ID_OF_SOMETHING = re.compile(r"(patient|person|stay|visit|encounter|admission|episode|case|ward|sample)id$")
_IDENTIFYING = _set_of(
    "id mrn name surname firstname lastname vorname nachname initials address street zip postcode plz city town "
    "phone email ssn nhs passport insurance doctor physician surgeon consultant nurse dob birth birthdate born "
    "room bed"
)
_IDENTIFYING |= _set_of(
    "arzt ärztin pflege wohnort ort strasse adresse telefon geburtsjahr geburtsdatum nom prénom ville médecin nombre "
    "apellido dirección ciudad teléfono médico 姓名 住址 电话"
)
_HARMLESS = _set_of("weight air drug test rest")
_OUTCOMES = ("outcome", "death", "event", "status", "severity", "y")


DEAD = _set_of("death dead died deceased expired verstorben tot gestorben décédé fallecido muerto 死亡")
NEUTRAL = _set_of(
    "at on in of the admission admit adm baseline first initial value result level serum blood patient pat pt flag yn "
    "status history hx has is years yrs pressure count"
)
"""Words that a column's name may add to a variable's, and still be that variable."""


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


def may_be_follow_up(name: str) -> bool:
    return bool(
        re.search(r"(time|days|months|survival|followup|zeit|tage)$|^(time|days|months|fu)to", "".join(words(name)))
    )


def names_a_site(name: str) -> bool:
    return bool(_SITE.fullmatch(" ".join(words(name))))


def may_identify(name: str) -> bool:
    whole = "".join(words(name))
    own = set() if _HARMLESS & set(words(name)) else set(words(name))
    return bool(_IDENTIFYING & {*own, whole} or _ID_OF_SOMETHING.search(whole)) or names_a_person(name)


def rank_as_outcome(name: str) -> int:
    """The lower the likelier."""
    return next((rank for rank, word in enumerate(_OUTCOMES) if word in usual_words(name)), len(_OUTCOMES))
