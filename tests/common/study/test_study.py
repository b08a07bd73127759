import json
import subprocess
import sys

import pydantic
import pytest

from common.errors import ConsiliumError
from common.study import Study, bundled_studies, load_study
from common.yamlfile import write_yaml

SMALLEST = """\
name: t
outcome: {column: died, classes: [0, 1]}
variables:
  age: {type: number, range: [16, 110]}
"""


@pytest.fixture
def study(tmp_path):
    def study(text):
        (tmp_path / "s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_study(tmp_path / "s.yaml")

    return study


@pytest.mark.parametrize("name", bundled_studies())
def test_a_bundled_study_survives_the_wire_and_a_file_and_bounds_every_number(name, tmp_path):
    study = load_study(name)
    write_yaml(tmp_path / "s.yaml", study.model_dump(mode="json"))
    for copy in (Study.model_validate(json.loads(study.model_dump_json())), load_study(tmp_path / "s.yaml")):
        assert (copy.name, copy.digest, copy.features) == (name, study.digest, study.features)
    assert all(feature.range for feature in study.features if feature.kind == "number")


def test_scalars_stay_text(study):
    levels = (
        study(SMALLEST + "  c: {type: category, levels: [no, 010, 1:40, null, '${oc.env:HOME}']}").features[1].levels
    )
    assert levels == ("no", "010", "1:40", "null", "${oc.env:HOME}")


def test_the_digest_follows_content_and_not_layout(study):
    digest = study(SMALLEST).digest
    assert study("# a comment\nformat: 1\n" + SMALLEST.replace("110", "110.0")).digest == digest
    assert study(SMALLEST.replace("110", "111")).digest != digest


def test_series_expand_in_file_order_with_their_ranges(study):
    text = SMALLEST + "  hr: {type: series, range: [1, 300]}\n  fast: {type: flag, when: hr_max_b > 110}\n"
    text += "time_series: {windows: {a: [0, 24], b: [24, 48]}, summaries: [max, count], max_count: 50}"
    assert [(feature.name, feature.range, feature.variable) for feature in study(text).features[1:]] == [
        ("hr_max_a", (1, 300), "hr"),
        ("hr_count_a", (0, 50), "hr"),
        ("hr_max_b", (1, 300), "hr"),
        ("hr_count_b", (0, 50), "hr"),
        ("fast", None, "fast"),
    ]


BOMB = "example:\n  a0: &a0 [x, x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("  b: {type: number, rnge: [0, 1]}", r"s\.yaml: variables.b.rnge: unknown key. Did you mean 'range'\?"),
        ("  b: {type: numbr}\nsit: h", "(?s)2 problems.*not 'numbr'.*Did you mean 'site'"),
        ("  age: {type: flag}", "line 5: the key 'age' is given twice"),
        ("  b: {type: number, range: [2, 1]}", "low below high"),
        ("  b: {type: number, range: [0, inf]}", "finite"),
        ("  b: {type: category, levels: [a, a]}", "'a' is there twice"),
        ("  b: {type: series}", "needs `time_series`"),
        ("  b: {type: flag, when: b}", "'b' is not known here"),
        ("  died: {type: flag}", "the outcome's column"),
        ('  "b\\e[2J": {type: flag}', "characters that are allowed"),
        ("exclude: {young: ag < 18}", "exclude.young: 'ag' is not known here. Did you mean 'age'"),
        ("auxiliary: {a: {type: flag}}\nsubgroups: {g: a}", "subgroups.g: 'a' is not known"),
        ("stays: first", "needs `id`"),
        ("format: 2", "format 2, from a later release"),
        ("example: !!python/object/apply:print [x]", "tags"),
        ("example: " + "[" * 50 + "]" * 50, "nested deeper"),
        (BOMB, "limit of 200,000 values"),
        ("#" * 2_000_000, "larger than the limit"),
        (f"  b: {{type: category, levels: {list(range(1001))}}}", "at most 1000"),
        ("".join(f"  v{n}: {{type: flag}}\n" for n in range(5000)), "at most 5000"),
        ("\tb: 1", "line 5"),
    ],
    ids=lambda value: value[:20].encode("ascii", "ignore").decode(),
)
def test_a_faulty_study_names_the_key_and_the_cause(study, more, message):
    with pytest.raises(ConsiliumError, match=message):
        study(SMALLEST + more)


def test_a_file_in_another_encoding_or_with_no_keys_is_refused(study):
    with pytest.raises(ConsiliumError, match="Save it as UTF-8"):
        study((SMALLEST + "description: Größe").encode("cp1252"))
    with pytest.raises(ConsiliumError, match="key: value"):
        study("")


def test_limits_hold_for_a_study_that_arrives_as_data():
    content, nested = load_study("pte").model_dump(mode="json"), {}
    for _ in range(30):
        nested = {"a": nested}
    with pytest.raises(pydantic.ValidationError, match="nested deeper"):
        Study.model_validate(content | {"example": nested})


def test_an_unknown_name_gets_the_close_one():
    with pytest.raises(ConsiliumError, match="Did you mean 'stroke'"):
        load_study("strok")


def test_a_study_and_a_mapping_load_without_the_table_libraries():
    code = "import sys, common.study, client.data.mapping, client.data.patients; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pandas", "pyarrow", "sqlalchemy"} & set(modules)
