"""A paper's logistic regression, typed into a small file."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from common import formats
from common.errors import ConsiliumError
from common.models.design import Design, Factor, Term
from common.models.familiarity import Familiar
from common.models.formula_terms import formula_terms
from common.models.predictors import LinearModel
from common.models.saved import SavedModel
from common.settings import Probability
from common.study import Study
from common.study.conditions import code_of
from common.study.features import Name
from common.study.formulas import FormulaText
from common.study.outcome_kinds import TwoClasses
from common.yamlfile import YamlSection, close_name, read_yaml

_TYPESET = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'", "\N{PRIME}": "'"})
Number = Annotated[float, BeforeValidator(lambda text: text.translate(_TYPESET) if isinstance(text, str) else text)]


class PublishedModel(YamlSection):
    """docs/regression.md describes each key."""

    format: int = formats.PUBLISHED_MODEL.version
    name: Name = "published model"
    formula: FormulaText | None = None
    intercept: Number
    coefficients: dict[Name, Number] = Field(min_length=1)
    missing: dict[Name, Name] = Field(default_factory=dict)
    threshold: Probability | None = None


def _key(name: str) -> tuple[str, ...]:
    """The order within an interaction does not matter, nor does how a term is spaced or typeset."""
    plain = "".join(name.translate(_TYPESET).split())
    return tuple(sorted(re.sub(r"^I\((.*)\)$", r"\1", part).removesuffix("=yes") for part in plain.split(":")))


def _possible_terms(paper: PublishedModel, study: Study) -> list[Term]:
    if paper.formula is None:
        return [Term.of(column) for column in study.columns]
    try:
        formula = study.parsed(paper.formula)
    except ValueError as error:
        hint = " A term that the paper lacks gets the coefficient 0." * ("by itself" in str(error))
        raise ValueError(f"formula: {error}{hint}") from None
    for feature, level in formula.references.items():
        if _key(name := study.columns[study.first_columns[feature] + level].name) in map(_key, paper.coefficients):
            raise ValueError(f"coefficients: {name} is the formula's reference level, which has none.")
    if open_ := [one.label for one in formula.effects if one.knots and isinstance(one.knots, int)]:
        raise ValueError(f"formula: give the paper's own knots, as in rcs({open_[0]}, [50, 65, 80]).")
    return formula_terms(study, formula, range(len(study.columns)), {})


def _faults(paper: PublishedModel, possible: list[Term], terms: list[Term]) -> Iterator[str]:
    names, keys = {_key(term.name): term.name for term in possible if not term.is_offset}, set[tuple[str, ...]]()
    counts = Counter(_key(term.name) for term in possible)
    for name in paper.coefficients:
        if _key(name) in keys:
            yield f"coefficients: {name} is there twice."
        if _key(name) not in names:
            hint = close_name(name, names.values()) or " A level is written as in sex=male."
            needs = "" if paper.formula else " A function or an interaction needs a `formula`."
            yield f"coefficients: {name} is not a term of this model.{hint}{needs}"
        if counts[_key(name)] > 1:
            yield f"coefficients: {name} could be either of two terms that differ only in spaces. Rename a level."
        keys.add(_key(name))
    used = {(one.feature, one.level) for term in terms for one in term.factors}
    with_levels = {feature for feature, level in used if level is not None}
    for term in possible if paper.formula else ():
        # A level with no coefficient belongs to the reference.
        is_reference = any(one.feature in with_levels and (one.feature, one.level) not in used for one in term.factors)
        if not (term.is_offset or is_reference or _key(term.name) in keys):
            yield f"coefficients: {term.name} is in the formula, and has no coefficient. Write 0 if the paper has none."


def _given_values(paper: PublishedModel, study: Study, features: list[int]) -> dict[int, float]:
    places = {study.features[place].name: place for place in features}
    if unknown := paper.missing.keys() - places.keys():
        name = min(unknown)
        raise ValueError(f"missing: {name!r} is not a variable of this model.{close_name(name, places)}")
    try:
        return {places[name]: code_of(text, study.features[places[name]]) for name, text in paper.missing.items()}
    except ValueError as error:
        raise ValueError(f"missing: {error}") from None


def _as_saved(paper: PublishedModel, study: Study) -> SavedModel:
    if not isinstance(study.kind, TwoClasses):
        raise ValueError(f"it gives one log-odds, and the outcome of the study {study.name} is not of two classes.")
    possible, weights = _possible_terms(paper, study), {_key(name): one for name, one in paper.coefficients.items()}
    terms = [term for term in possible if term.is_offset or _key(term.name) in weights]
    if faults := list(_faults(paper, possible, terms)):
        raise ValueError("\n".join(faults[:20]))
    design = Design(terms=tuple(terms), imputes=True)
    given = _given_values(paper, study, design.features)
    if low := [feature for feature, least in design.least.items() if given.get(feature, least) < least]:
        raise ValueError(f"missing: the formula cannot take that value of {study.features[low[0]].name}.")

    def fill(factor: Factor) -> dict[str, float]:
        if (value := given.get(factor.feature)) is None:
            return {}
        return {"fill": factor.at_mean(value if factor.level is None else value == factor.level)}

    design = Design(
        terms=tuple(term.with_factors(fill) for term in terms),
        imputes=True,
        familiar=tuple(Familiar(feature=feature, has_gaps=True, least=low) for feature, low in design.least.items()),
    )
    model = LinearModel(design=design, weights=[[paper.intercept, *(weights.get(_key(one.name), 1) for one in terms)]])
    unfilled = tuple(feature for feature in design.features if feature not in given)
    return SavedModel.of(paper.name, study, paper.threshold, model).model_copy(update={"unfilled": unfilled})


def read_published(path: Path, study: Study) -> SavedModel:
    try:
        return _as_saved(read_yaml(path, PublishedModel, formats.PUBLISHED_MODEL), study)
    except ValueError as error:
        raise ConsiliumError(f"{path}: {error}") from None
