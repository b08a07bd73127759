from pathlib import Path

import pytest

from server.commands.command_line import compose
from server.commands.configuration import ServerConfig, validated


def configured(*arguments):
    return validated(ServerConfig, compose("server", arguments))


@pytest.mark.parametrize("key", ["out", "network", "saved_model", "++out"])
@pytest.mark.parametrize("path", ["a${b}", "${seed}", r"a\${b}", r"C:\\${b}\c", "a${", "it's", "1e3", "007"])
def test_a_path_is_taken_as_typed(key, path):
    assert getattr(configured(f"{key}={path}"), key.lstrip("+")) == Path(path)


def test_a_path_in_quotes_is_not_expanded_and_the_default_still_is():
    assert configured("out='a ${b}'").out == Path("a ${b}")
    assert configured().out.name.replace("-", "").isdecimal()


@pytest.mark.parametrize("key", ["hospitals", "test_hospitals"])
def test_hospitals_keep_names_that_look_like_other_types(key):
    config = configured(f"{key}=[null,1e3, 007,true,1_0,'inf']")
    assert getattr(config, key) == ("null", "1e3", "007", "true", "1_0", "inf")
    assert getattr(configured(f"{key}=[]"), key) == ()


@pytest.mark.parametrize(
    ("typed", "column"), [("1e3", "1e3"), ("set (1)", "set (1)"), ("'null'", "null"), ("null", None)]
)
def test_the_split_column_is_a_name(typed, column):
    assert configured(f"split.column={typed}").settings(test_hospitals=False).split.column == column
