import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from common.models.design import Design
from common.models.formula_terms import formula_terms
from common.study import Study
from common.study.transforms import spline_piece

VARIABLES = {
    "age": {"type": "number"},
    "heart rate": {"type": "number"},
    "sex": {"type": "flag"},
    "killip": {"type": "category", "levels": ["I", "II", "III"]},
}


def study_with(formula, classes=(0, 1)):
    outcome = {"column": "y", "classes": classes}
    return Study.model_validate({"name": "s", "outcome": outcome, "variables": VARIABLES, "formulas": {"f": formula}})


def terms_of(formula):
    """Without the reference level."""
    study = study_with(formula)
    return formula_terms(study, study.formula("f"), [0, 1, 2, 4, 5], {})


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("age * sex", "age; sex; age:sex"),
        ("~ sex:age + age + sex + age:sex", "age; sex; sex:age"),
        (". - age - killip", "heart rate; sex"),
        ("rcs(age, [1, 2, 3, 4]) + age", "age; age'; age''"),
        ("rcs(log(age), c(1, 2, 3))", "log(age); log(age)'"),
        ("poly(age, 3) + sex + age:sex", "age; age^2; age^3; sex; age:sex"),
        ("(age + sex + `heart rate`)^2 - age:sex", "age; sex; heart rate; age:heart rate; sex:heart rate"),
        ("killip * (sex)", "killip=II; killip=III; sex; killip=II:sex; killip=III:sex"),
        ("sex + offset(log('heart rate'))", "sex; offset(log(heart rate))"),
    ],
)
def test_a_formula_has_the_terms_that_r_would_give_it(formula, names):
    assert [term.name for term in terms_of(formula)] == names.split("; ")


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("I((age - 60) / 10)", 2.1),
        ("I(age / 10 - 6)", 2.1),
        ("I(age * 2 + 1)", 163),
        ("log(age + 19)", np.log(100)),
        ("log10(age + 19)", 2),
        ("log2(age - 17)", 6),
        ("sqrt(age)", 9),
        ("I(age^-0.5)", 1 / 9),
        ("I((age / 9)^2)", 81),
        ("I(log10(age + 19)^3)", 8),
    ],
)
def test_arithmetic_means_what_it_says(formula, value):
    design = Design(terms=terms_of(formula), imputes=True)
    assert design.matrix(np.array([[81.0, 0, 0, 0]]), np.arange(1)).item() == pytest.approx(value)


def test_a_spline_is_a_natural_cubic_one_and_straight_beyond_its_knots():
    knots, inside, beyond = (1.0, 2.5, 4.0, 9.0), np.linspace(1, 9, 50), np.array([-5.0, 12, 1e6])
    for piece in (1, 2):
        natural = CubicSpline(knots, spline_piece(np.array(knots), knots, piece), bc_type="natural")
        np.testing.assert_allclose(spline_piece(inside, knots, piece), natural(inside), atol=1e-12)
        straight = [0, *(natural(9) + natural(9, 1) * (beyond[1:] - 9))]
        np.testing.assert_allclose(spline_piece(beyond, knots, piece), straight)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("age + sx", "character 7, 'sx': 'sx' is not one of the study's variables. Did you mean 'sex'"),
        ("age +", "at the end: expected a variable"),
        ("rcs(age, 4", "at the end: expected `\\)`"),
        ("rcs(age, 2)", "character 10.*from 3 to 7"),
        ("rcs(age, [3, 2, 1])", "character 10.*each above the one before"),
        ("rcs(age, 3) + rcs(age, 4)", "character 15.*other knots"),
        ("log(sex)", "character 5.*not a number"),
        ("ns(age, 3)", "character 1.*no function 'ns'"),
        ("__import__('os').system('true')", "no function '__import__'"),
        ("y ~ age", "character 3.*only what follows ~"),
        ("age + age:sex", "age:sex needs sex by itself too"),
        ("age + sex + log(age):sex", "log\\(age\\):sex needs log\\(age\\) by itself too"),
        ("age^2", "poly\\(x, 2\\)"),
        ("age - 1", "always has an intercept"),
        ("age - sex", "removes nothing"),
        ("heart rate", "in quotes|not one of the study's"),
        ("age * log(age)", "cannot interact with itself"),
        ("age * sex * killip * 'heart rate'", "limit of 3 variables"),
        ("relevel(killip, IV)", "'IV' is not a level of killip"),
        ("relevel(killip, II) + relevel(killip, ref = III)", "another reference level"),
        ("I(log(age) + 1)", "before its function"),
        ("I(age / 0)", "above 0"),
        ("I(age^1e400)", "expected a number"),
        ("sex * offset(age)", "offset cannot stand inside"),
        ("offset(age)", "no variable is left"),
        ("(" * 500 + "age" + ")" * 500, "nested deeper"),
        ("log" + "(" * 500 + "age" + ")" * 500, "nested deeper"),
        ("", "at the end"),
    ],
)
def test_a_mistake_is_named_with_its_place(formula, message):
    with pytest.raises(ValueError, match=f"formulas.f: .*({message})"):
        study_with(formula)


def test_no_text_gives_anything_but_a_formula_or_a_message():
    pieces = [
        *"+-*:^(),[]~.=/'` ",
        "age",
        "sex",
        "killip",
        "rcs(",
        "log(",
        "I(",
        "relevel(",
        "offset(",
        "ref",
        "2",
        "3",
    ]
    random, study, parsed = np.random.default_rng(0), study_with("age"), 0
    for _ in range(20_000):
        try:
            study.parsed("".join(random.choice(pieces, random.integers(1, 7))))
            parsed += 1
        except ValueError as error:
            assert str(error).startswith("at ")
    assert parsed > 100


def test_an_offset_needs_two_classes():
    with pytest.raises(ValueError, match="two classes"):
        study_with("sex + offset(age)", (0, 1, 2))
