import itertools
import random
import sqlite3
import traceback
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pydantic import ValidationError

from common.study.conditions import Condition
from common.study.features import Feature

FEATURES = {
    "age": Feature("age", "number"),
    "ill": Feature("ill", "flag"),
    "ward": Feature("ward", "category", ("north wing", "and", "2")),
}
ROWS = list(itertools.product([79, 80, 81, None], [0, 1, None], [0, 1, 2, None]))
VALUES = np.array(ROWS, float)

IN_SQL = {
    "age > 80": "age > 80",
    "age≤80": "age <= 80",
    "age != 8e1": "age <> 80",
    "age not in [79, 81]": "age not in (79, 81)",
    "ill": "ill",
    "ill = No": "ill = 0",
    "'ill' is missing": "ill is null",
    "ward IS NOT missing": "ward is not null",
    "ward in ['north wing', 2]": "ward in (0, 2)",
    'ward == "and"': "ward = 1",
}


def combined(parts):
    forms = st.sampled_from(["{0} and {1}", "{0} or {1}", "not {0}", "({0})", "not ({0} or {1})"])
    return st.builds(
        lambda form, a, b: tuple(form.format(*pair) for pair in zip(a, b, strict=True)), forms, parts, parts
    )


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.recursive(st.sampled_from(list(IN_SQL.items())), combined, max_leaves=8))
def test_any_condition_agrees_with_sql_on_true_false_and_unknown(pair):
    with closing(sqlite3.connect(":memory:")) as database:
        query = f"SELECT {pair[1]} FROM (SELECT ? AS age, ? AS ill, ? AS ward)"
        expected = np.array([database.execute(query, row).fetchone()[0] for row in ROWS], float)
    condition = Condition(pair[0])
    assert_array_equal(condition.flag(FEATURES, dict(zip(FEATURES, VALUES.T, strict=True))), expected)
    assert_array_equal(condition.holds(list(FEATURES.values()), VALUES), expected == 1)


def test_a_condition_with_one_slip_is_refused_in_our_own_words_or_can_be_evaluated():
    chance, evaluated, refused = random.Random(0), 0, 0
    others = [*FEATURES, *"()[],<='", ">=", "and", "or", "not", "in", "is", "missing", "2", ""]
    for _ in range(2000):
        words = chance.choice(
            ["not ill and ( age > 2 or age is missing )", "ward not in [ 'north wing' ] or not not ill", "age <= 2"]
        ).split()
        words[chance.randrange(len(words))] = chance.choice(others)
        try:
            condition = Condition(" ".join(words))
            condition.check(FEATURES)
        except ValueError as error:
            # A ValueError from float() or from unpacking would have no `raise` as its last line.
            cause = error.errors()[0]["ctx"]["error"] if isinstance(error, ValidationError) else error
            assert "raise " in traceback.extract_tb(cause.__traceback__)[-1].line
            refused += 1
        else:
            assert condition.holds(list(FEATURES.values()), VALUES).shape == (len(ROWS),)
            evaluated += 1
    assert evaluated > 100 and refused > 100


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age >", "expected a value at the end"),
        ("18 < age < 80", "expected `and` or `or` before '<'"),
        ("age > 1 & ill", "cannot read '&'"),
        ("__import__('os')", "expected `and` or `or`"),
        ("age", "not a flag"),
        ("age > nan", "'nan' is not"),
        ("ward > 2", "not a number"),
        ("ward == 'north wng'", "Did you mean 'north wing'"),
        ("(" * 500 + "ill", "nested deeper"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_condition_says_why(text, message):
    with pytest.raises(ValueError, match=message):
        Condition(text).check(FEATURES)
