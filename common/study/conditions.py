"""Conditions on patients, such as `age > 80 and not cancer`: parsed as data, never run as code.

A test of a missing value is unknown. With false as 0, unknown as 1/2 and true as 1, Kleene's logic is
arithmetic: `and` is the minimum, `or` the maximum, and `not` is one less the value.
"""

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, RootModel, StringConstraints, model_validator

from common.study.features import Feature
from common.values import FloatArray
from common.yamlfile import close_name

MAX_LENGTH = 10_000
MAX_DEPTH = 30


_ORDERS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SPELLINGS = {"≤": "<=", "≥": ">=", "≠": "!=", "=": "=="}
_FLAG_LEVELS = {"0": 0.0, "no": 0.0, "false": 0.0, "1": 1.0, "yes": 1.0, "true": 1.0}
_TOKEN = re.compile(r"""\s*(?:(?P<sign>[<>=!]=|[<>=≤≥≠()\[\],])|(?P<word>[\w.+-]+)|(?P<quoted>"[^"]*"|'[^']*'))""")


def code_of(text: str, feature: Feature) -> float:
    """A value as the feature's are coded, or a ValueError."""
    if feature.kind == "category" and text in feature.levels:
        return feature.levels.index(text)
    if feature.kind == "flag" and text.lower() in _FLAG_LEVELS:
        return _FLAG_LEVELS[text.lower()]
    if feature.kind != "number":
        raise ValueError(f"{text!r} is not a level of {feature.name!r}.{close_name(text, feature.levels)}")
    if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) or not math.isfinite(float(text)):
        raise ValueError(f"{feature.name!r} is a number, and {text!r} is not.")
    return float(text)


@dataclass(frozen=True)
class _Test:
    name: str
    sign: str  # an order, "in", "missing", or "flag" for a bare name
    operands: tuple[str, ...] = ()

    def codes(self, feature: Feature) -> list[float]:
        """The operands as the feature's values are coded; a ValueError if the test does not suit the feature."""
        if self.sign == "flag" and feature.kind != "flag":
            raise ValueError(f"{self.name!r} is not a flag, so compare it with a value.")
        if self.sign in _ORDERS and feature.kind != "number":
            raise ValueError(f"{self.name!r} is not a number, so test it with ==, != or in.")
        return [code_of(operand, feature) for operand in self.operands]

    def truth(self, feature: Feature, column: FloatArray) -> FloatArray:
        if self.sign == "missing":
            return np.isnan(column).astype(np.float64)
        codes = self.codes(feature)
        passed = _ORDERS[self.sign](column, codes[0]) if self.sign in _ORDERS else np.isin(column, codes or [1.0])
        return np.where(np.isnan(column), 0.5, passed)


@dataclass(frozen=True)
class _Logic:
    word: str  # "and", "or" or "not"
    parts: tuple[_Test | _Logic, ...]


class Condition(RootModel[Annotated[str, StringConstraints(max_length=MAX_LENGTH, pattern=r"^[\P{Cc}\n\t]*$")]]):
    """A condition, written as text."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="after")
    def _parses(self) -> Self:
        _ = self._tree
        return self

    def __str__(self) -> str:
        return self.root

    @cached_property
    def _tree(self) -> _Test | _Logic:
        return _Parser(self.root).whole()

    @property
    def names(self) -> set[str]:
        """The features that it reads."""
        return {test.name for test in _tests(self._tree)}

    def check(self, features: Mapping[str, Feature]) -> None:
        """Raise a ValueError unless every name is one of these features, and every test suits its feature."""
        for test in _tests(self._tree):
            if test.name not in features:
                raise ValueError(f"{test.name!r} is not known here.{close_name(test.name, features)}")
            test.codes(features[test.name])

    def holds(self, features: Sequence[Feature], values: FloatArray) -> NDArray[np.bool_]:
        """For values [n, F], whether each patient is known to meet it: [n]."""
        columns = {feature.name: values[:, index] for index, feature in enumerate(features)}
        return np.asarray(self.flag({feature.name: feature for feature in features}, columns) == 1)

    def flag(self, features: Mapping[str, Feature], columns: Mapping[str, FloatArray]) -> FloatArray:
        """1 where it holds, 0 where it does not, and NaN where a missing value leaves it open: [n]."""

        def truth(node: _Test | _Logic) -> FloatArray:
            if isinstance(node, _Test):
                return node.truth(features[node.name], columns[node.name])
            if node.word == "not":
                return 1 - truth(node.parts[0])
            return reduce(np.minimum if node.word == "and" else np.maximum, map(truth, node.parts))

        result = truth(self._tree)
        return np.where(result == 0.5, np.nan, result)


def _tests(node: _Test | _Logic) -> Iterator[_Test]:
    if isinstance(node, _Test):
        yield node
    else:
        for part in node.parts:
            yield from _tests(part)


class _Parser:
    """Recursive descent, in which `not` binds tighter than `and`, and `and` tighter than `or`."""

    def __init__(self, text: str) -> None:
        self._text = text.strip()
        self._tokens: list[tuple[str, str]] = []  # kind and text, the next one last
        position = 0
        while position < len(self._text):
            match = _TOKEN.match(self._text, position)
            if match is None:
                stray = self._text[position:].lstrip()[0]
                raise ValueError(f"cannot read {stray!r} in {self._text[:80]!r}. Put such a name or level in quotes.")
            kind = str(match.lastgroup)
            self._tokens.append((kind, _SPELLINGS.get(match[kind], match[kind])))
            position = match.end()
        self._tokens.reverse()

    def whole(self) -> _Test | _Logic:
        tree = self._joined("or", depth=0)
        if self._tokens:
            raise self._expected("`and` or `or`")
        return tree

    def _joined(self, word: str, depth: int) -> _Test | _Logic:
        parts: list[_Test | _Logic] = []
        while not parts or self._take(word):
            parts.append(self._joined("and", depth) if word == "or" else self._term(depth))
        return parts[0] if len(parts) == 1 else _Logic(word, tuple(parts))

    def _term(self, depth: int) -> _Test | _Logic:
        if depth > MAX_DEPTH:
            raise ValueError(f"the condition is nested deeper than the limit of {MAX_DEPTH} levels.")
        if self._take("not"):
            return _Logic("not", (self._term(depth + 1),))
        if self._take("("):
            inner = self._joined("or", depth + 1)
            self._need(")")
            return inner
        test, negated = self._test(self._operand("a variable's name"))
        return _Logic("not", (test,)) if negated else test

    def _test(self, name: str) -> tuple[_Test, bool]:
        if sign := self._take(*_ORDERS, "==", "!="):
            return _Test(name, sign if sign in _ORDERS else "in", (self._operand("a value"),)), sign == "!="
        if self._take("is"):
            negated = bool(self._take("not"))
            self._need("missing")
            return _Test(name, "missing"), negated
        if word := self._take("in", "not"):
            if word == "not":
                self._need("in")
            self._need("[")
            operands = [self._operand("a value")]
            while self._take(","):
                operands.append(self._operand("a value"))
            self._need("]")
            return _Test(name, "in", tuple(operands)), word == "not"
        return _Test(name, "flag"), False

    def _take(self, *wanted: str) -> str | None:
        return self._tokens.pop()[1].lower() if self._tokens and self._tokens[-1][1].lower() in wanted else None

    def _need(self, wanted: str) -> None:
        if not self._take(wanted):
            raise self._expected(f"`{wanted}`")

    def _operand(self, what: str) -> str:
        if not self._tokens or self._tokens[-1][0] == "sign":
            raise self._expected(what)
        kind, text = self._tokens.pop()
        return text[1:-1] if kind == "quoted" else text

    def _expected(self, what: str) -> ValueError:
        found = f"before {self._tokens[-1][1]!r} in" if self._tokens else "at the end of"
        return ValueError(f"expected {what} {found} {self._text[:80]!r}.")
