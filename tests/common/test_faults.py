"""A mistake in a file or a command is described in the writer's terms."""

import pytest

from common.errors import ConsiliumError
from common.study import load_study
from simulation.simulate import SimulationConfig

FOUR_LINES = "name: a\noutcome: {column: died, classes: [0, 1]}\nvariables:\n  age: {type: number}\n"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("\tb: {type: flag}", "line 5: there is a tab here"),
        ("  b:\n    type: number\n\tunit: g", "line 7: there is a tab here"),
        ("  b:", "variables.b: has no value"),
        ("  b:\n    type: number\n    unit:", "variables.b.unit: has no value"),
        ("include:", "include: has no value"),
        ("  b:\n    type: number\n    unit: %", "line 7: a sign such as %"),
        ("  b: {type: category, levels: [a, , b]}", "line 5: a value is missing within brackets"),
        ("  b: {type: category, levels: [a, b}", "line 5: a list in [ ] is not closed"),
        ("  b: {type: flag\nid: x", "line 5: a { is not closed"),
        ("description: aim: to predict", "line 5: a colon is out of place"),
        ('description: "C:\\Users"', "line 5: within double quotes, a backslash is special"),
        ("description: 'open\nid: x\nsite: y", "line 5: a quote is opened and never closed"),
        ("id:x\nsite: y", "line 5: write `key: value`, with a space"),
        (" b: {type: flag}", "line 5: the line is indented unlike its neighbours"),
        ("description: a\x01", "holds a control character"),
        ("synthetic: maybe", "synthetic: should be true or false, not 'maybe'."),
    ],
)
def test_a_slip_in_yaml_is_named_with_its_line_or_key(tmp_path, more, message):
    (tmp_path / "study.yaml").write_text(FOUR_LINES + more)
    with pytest.raises(ConsiliumError) as refusal:
        load_study(tmp_path / "study.yaml")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("folds=1000", "folds: should be 0 or 'hospitals', or less than or equal to 50, not 1000."),
        ("folds=some", "folds: should be 0 or 'hospitals', or a whole number, not 'some'."),
        ("model=xgboost model.max_depth=40", "model.max_depth: should be less than or equal to 10, not 40."),
        ("model=mlp model.hidden=3", "model.hidden: should be a list, as in [a, b], not 3."),
        ("model=glm +model.rigde=1", "model.rigde: unknown key. Did you mean 'ridge'?"),
    ],
)
def test_a_setting_that_may_have_several_types_gets_one_line_without_their_names(arguments, message):
    with pytest.raises(ConsiliumError) as refusal:
        SimulationConfig.of(arguments.split()).settings(test_hospitals=False)
    assert str(refusal.value) == f"The command line: {message}"
