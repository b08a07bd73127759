"""Formulas, such as `rcs(age, 4) * killip + log(creatinine)`: parsed as data, never run as code."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import combinations, pairwise
from typing import Annotated, NamedTuple, get_args

from pydantic import StringConstraints

from common.study.features import Feature
from common.study.transforms import KNOT_SHARES, Function, Transform
from common.yamlfile import close_name

MAX_DEPTH = 30
MAX_PRODUCTS = 2000
MAX_ORDER = 3
MAX_POWER = 4
MAX_KNOTS = 12

FormulaText = Annotated[str, StringConstraints(max_length=10_000, pattern=r"^[\P{Cc}\n\t]*$")]

_USUAL_KNOTS = 5
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>{_NUMBER}(?![\w.]))|(?P<word>\w[\w.]*)|(?P<quoted>"[^"]*"|'[^']*'|`[^`]*`)|(?P<sign>\S))"""
)
_FUNCTIONS = ("rcs", "poly", "relevel", "offset", "strata", "I", *get_args(Function))


class Effect(NamedTuple):
    """One variable, as a formula names it."""

    feature: int
    label: str
    transform: Transform | None = None
    degree: int = 1
    """Of a polynomial."""
    knots: int | tuple[float, ...] = 0
    """Of a spline: how many to place, or where they are."""

    @property
    def straight(self) -> Effect:
        return self._replace(degree=1, knots=0)

    @property
    def width(self) -> int:
        """How many terms a number gets."""
        knots = self.knots if isinstance(self.knots, int) else len(self.knots)
        return knots - 1 if knots else self.degree

    def __str__(self) -> str:
        return f"rcs({self.label})" if self.knots else f"poly({self.label})" if self.degree > 1 else self.label


Product = tuple[Effect, ...]


class Formula(NamedTuple):
    products: tuple[Product, ...]
    """Single effects first, and then interactions of two and of three."""
    offsets: tuple[Effect, ...]
    references: dict[int, int]
    """Levels, by feature."""
    strata: int | None = None

    @property
    def effects(self) -> list[Effect]:
        return list(dict.fromkeys([*(effect for product in self.products for effect in product), *self.offsets]))

    @property
    def features(self) -> list[int]:
        return [*(effect.feature for effect in self.effects), *([] if self.strata is None else [self.strata])]


class _Token(NamedTuple):
    kind: str
    text: str
    place: int


def _distinct(products: Iterable[Product]) -> list[Product]:
    found: dict[frozenset[Effect], Product] = {}
    for product in products:
        found.setdefault(frozenset(product), product)
    return list(found.values())


class _FormulaParser:
    """Recursive descent. As in R, `^` binds tighter than `:`, `:` than `*`, and `*` than `+` and `-`."""

    def __init__(self, text: str, features: Sequence[Feature]) -> None:
        self._text, self._features = text, features
        self._places = {feature.name: place for place, feature in enumerate(features)}
        found = [(str(match.lastgroup), match) for match in _TOKEN.finditer(text.rstrip())]
        self._tokens = [_Token(kind, match[kind], match.start(kind)) for kind, match in found]
        self._tokens.append(_Token("end", "", len(text.rstrip())))
        self._at = 0
        self._offsets: list[Effect] = []
        self._references: dict[int, int] = {}
        self._strata: int | None = None
        self._first_seen: dict[Effect, _Token] = {}

    def whole(self) -> Formula:
        if tilde := next((token for token in self._tokens[1:] if token[:2] == ("sign", "~")), None):
            raise self._fault("the study's `outcome` says what is predicted, so write only what follows ~", tilde)
        self._take("~")
        products = sorted(self._sum(0), key=len)
        products = [product for product in products if [one.feature for one in product] != [self._strata]]
        if self._next.kind != "end":
            raise self._fault("expected +, -, * or :. Put a name that holds a space or a sign in quotes")
        if not products:
            raise self._fault("no variable is left")
        formula = Formula(tuple(products), tuple(dict.fromkeys(self._offsets)), self._references, self._strata)
        self._require_margins(products)
        for place, effect in enumerate(effects := formula.effects):
            if effect.knots and any(one.knots and one.feature == effect.feature for one in effects[:place]):
                name = self._features[effect.feature].name
                raise self._fault(
                    f"{name} has a spline with other knots earlier in the formula", self._first_seen[effect]
                )
        return formula

    def _require_margins(self, products: Sequence[Product]) -> None:
        present = {frozenset(effect.feature for effect in product) for product in products}
        alone = {one for (effect, *others) in products if not others for one in (effect, effect.straight)}
        for product in products:
            for part in (*combinations(product, 1), *combinations(product, 2)):
                is_there = part[0] in alone if len(part) == 1 else frozenset(one.feature for one in part) in present
                if not is_there:
                    whole, lacking = (":".join(map(str, some)) for some in (product, part))
                    problem = f"{whole} needs {lacking} by itself too. Add it, or write * for :"
                    raise self._fault(problem, self._first_seen[part[0]])

    # Sets of products.

    def _sum(self, depth: int) -> list[Product]:
        if depth > MAX_DEPTH:
            raise self._fault(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
        products: list[Product] = []
        sign: str | None = "+"
        while sign:
            start = self._next
            if sign == "+" and not depth and self._calls("offset"):
                self._offsets.append(self._arithmetic(1))
                self._need(")")
            elif sign == "+" and not depth and self._calls("strata"):
                self._stratify()
            elif sign == "+":
                products = _distinct([*products, *self._crossing(depth)])
                self._require_within_limit(len(products))
            else:
                gone = {frozenset(product) for product in self._crossing(depth)}
                if len(kept := [product for product in products if frozenset(product) not in gone]) == len(products):
                    raise self._fault("this removes nothing, since it is not among the terms before it", start)
                products = kept
            sign = self._take("+", "-")
        return products

    def _crossing(self, depth: int) -> list[Product]:
        products = self._interaction(depth)
        while self._take("*"):
            start, others = self._next, self._interaction(depth)
            products = _distinct([*products, *others, *self._times(products, others, start)])
        return products

    def _interaction(self, depth: int) -> list[Product]:
        products = self._power(depth)
        while self._take(":"):
            start = self._next
            products = self._times(products, self._power(depth), start)
        return products

    def _power(self, depth: int) -> list[Product]:
        start = self._next
        products = first = self._group(depth)
        if self._take("^"):
            if len(first) == 1:
                raise self._fault("for a square, write poly(x, 2) or I(x^2)", start)
            for _ in range(self._whole_number(2, MAX_ORDER, "the order of interactions") - 1):
                products = self._times(products, first, start)
        return products

    def _group(self, depth: int) -> list[Product]:
        start = self._next
        if self._take("("):
            products = self._sum(depth + 1)
            self._need(")")
            return products
        if self._take("."):
            effects = [Effect(place, feature.name) for place, feature in enumerate(self._features)]
        else:
            effects = [self._effect()]
        for effect in effects:
            self._first_seen.setdefault(effect, start)
        return [(effect,) for effect in effects]

    def _times(self, left: Sequence[Product], right: Sequence[Product], start: _Token) -> list[Product]:
        self._require_within_limit(len(left) * len(right) // MAX_ORDER)  # Each can come about in that many ways.
        products = _distinct(tuple(dict.fromkeys((*one, *other))) for one in left for other in right)
        for product in products:
            if len(product) > MAX_ORDER:
                raise self._fault(f"an interaction has more than the limit of {MAX_ORDER} variables", start)
            if len({effect.feature for effect in product}) < len(product):
                raise self._fault("a variable cannot interact with itself", start)
        return products

    def _require_within_limit(self, products: int) -> None:
        if products > MAX_PRODUCTS:
            raise self._fault(f"the formula has more than the limit of {MAX_PRODUCTS:,} terms")

    # Single effects.

    def _effect(self) -> Effect:
        start = self._next
        if self._calls("relevel"):
            effect = self._releveled()
        elif self._calls("rcs"):
            effect = self._arithmetic(1)._replace(knots=self._knots() if self._take(",") else _USUAL_KNOTS)
        elif self._calls("poly"):
            effect = self._arithmetic(1)
            if effect.transform and effect.transform.power != 1:
                raise self._fault("a polynomial of a power is not supported", start)
            self._need(",")
            effect = effect._replace(degree=self._whole_number(1, MAX_POWER, "the degree"))
        elif self._is_call:
            return self._operand(1)
        else:
            return self._variable()
        self._need(")")
        return effect

    def _stratify(self) -> None:
        start, effect = self._next, self._variable()
        if self._features[effect.feature].kind == "number" or self._strata is not None:
            raise self._fault("strata are of one flag or category", start)
        self._strata = effect.feature
        self._need(")")

    def _releveled(self) -> Effect:
        start, effect = self._next, self._variable()
        if not (levels := self._features[effect.feature].levels):
            raise self._fault(f"{effect.label} is not a category, so it has no reference level", start)
        self._need(",")
        if self._next.text == "ref" and self._tokens[self._at + 1].text == "=":
            self._at += 2
        start, level = self._next, self._name("a level")
        if level not in levels:
            raise self._fault(f"{level!r} is not a level of {effect.label}.{close_name(level, levels)}", start)
        if self._references.setdefault(effect.feature, levels.index(level)) != levels.index(level):
            raise self._fault(f"{effect.label} has another reference level earlier in the formula", start)
        return effect

    def _knots(self) -> int | tuple[float, ...]:
        start = self._next
        if not (end := "]" if self._take("[") else ")" if self._calls("c") else None):
            return self._whole_number(min(KNOT_SHARES), max(KNOT_SHARES), "the number of knots")
        knots = [self._number()]
        while self._take(","):
            knots.append(self._number())
        self._need(end)
        if not 3 <= len(knots) <= MAX_KNOTS or any(a >= b for a, b in pairwise(knots)):
            raise self._fault(f"give 3 to {MAX_KNOTS} knots, each above the one before", start)
        return tuple(knots)

    def _arithmetic(self, depth: int) -> Effect:
        """What `Transform` can hold: a number that is scaled and shifted, and then has a function or a power."""
        start, effect = self._next, self._operand(depth)
        for signs in (("^",), ("*", "/"), ("+", "-")):
            if sign := self._take(*signs):
                transform, by = effect.transform or Transform(), self._number()
                if transform.power != 1 or (transform.function and sign != "^"):
                    raise self._fault("shift and scale a number before its function or power, and not after", start)
                if sign == "^" and (not 0 < abs(by) <= MAX_POWER or (transform.function and (by < 0 or by % 1))):
                    raise self._fault(f"a power is from -{MAX_POWER} to {MAX_POWER}, and whole after a function", start)
                if sign in "*/" and not 1e-30 < by < 1e30:
                    raise self._fault("multiply and divide only by a number above 0", start)
                changed = {
                    "^": {"power": by},
                    "*": {"unit": transform.unit / (by or 1)},
                    "/": {"unit": transform.unit * by},
                    "+": {"origin": transform.origin - by * transform.unit},
                    "-": {"origin": transform.origin + by * transform.unit},
                }
                label = f"{effect.label}{f' {sign} ' if sign in '+-' else sign}{by:.15g}"
                effect = Effect(effect.feature, label, transform.model_copy(update=changed[sign]))
        return effect

    def _operand(self, depth: int) -> Effect:
        start = self._next
        if depth > MAX_DEPTH:
            raise self._fault(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
        function = next((name for name in ("I", *get_args(Function)) if self._calls(name)), None)
        if not function and self._is_call:
            if start.text in _FUNCTIONS:
                raise self._fault(f"{start.text} cannot stand inside a function, a bracket or an interaction")
            raise self._fault(f"there is no function {start.text!r}. There are {', '.join(_FUNCTIONS)}")
        if not function and not self._take("("):
            effect = self._variable()
            if self._features[effect.feature].kind != "number":
                raise self._fault(f"{effect.label} is not a number, so it takes no function", start)
            return effect
        effect = self._arithmetic(depth + 1)
        self._need(")")
        if function == "I":
            return effect
        transform = effect.transform or Transform()
        if function and (transform.function or transform.power != 1):
            raise self._fault("a function of another function, or of a power, is not supported", start)
        changed = transform.model_copy(update={"function": function}) if function else effect.transform
        return Effect(effect.feature, f"{function or ''}({effect.label})", changed)

    def _variable(self) -> Effect:
        start, name = self._next, self._name("a variable")
        if name in self._places:
            return Effect(self._places[name], name)
        if start.kind == "number":
            raise self._fault(
                "expected a variable first, as in I(age * 0.1). A model always has an intercept",
                start,
            )
        raise self._fault(f"{name!r} is not one of the study's variables.{close_name(name, self._places)}", start)

    # Tokens.

    @property
    def _next(self) -> _Token:
        return self._tokens[self._at]

    @property
    def _is_call(self) -> bool:
        return self._next.kind == "word" and self._tokens[self._at + 1][:2] == ("sign", "(")

    def _calls(self, function: str) -> bool:
        found = self._is_call and self._next.text == function
        self._at += 2 * found
        return found

    def _take(self, *signs: str) -> str | None:
        if self._next.kind != "sign" or self._next.text not in signs:
            return None
        self._at += 1
        return self._tokens[self._at - 1].text

    def _need(self, sign: str) -> None:
        if not self._take(sign):
            raise self._fault(f"expected `{sign}`")

    def _name(self, what: str) -> str:
        if (token := self._next).kind in ("sign", "end"):
            raise self._fault(f"expected {what}")
        self._at += 1
        return token.text[1:-1] if token.kind == "quoted" else token.text

    def _number(self) -> float:
        sign = -1 if self._take("-") else 1
        if self._next.kind != "number" or not math.isfinite(float(self._next.text) * 1e270):
            raise self._fault("expected a number")
        return sign * float(self._name("a number"))

    def _whole_number(self, least: int, most: int, what: str) -> int:
        start, number = self._next, self._number()
        if number not in range(least, most + 1):
            raise self._fault(f"{what} is a whole number from {least} to {most}", start)
        return int(number)

    def _fault(self, problem: str, token: _Token | None = None) -> ValueError:
        token = token or self._next
        near = " ".join(self._text[token.place : token.place + 30].split())
        where = f"at character {token.place + 1}, {near!r}" if near else "at the end"
        return ValueError(f"{where}: {problem}{'' if problem[-1] in '.?' else '.'}")


def parse(text: str, features: Sequence[Feature]) -> Formula:
    """A mistake is a ValueError that names its place."""
    return _FormulaParser(text, features).whole()
