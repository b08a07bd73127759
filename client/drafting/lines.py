"""Lines of a YAML file that a person will edit."""

import re
from typing import Any

import yaml

from common.command import printable

GUESS, OPEN = "# guess", "# open"


def flow(value: Any) -> str:
    """On one line. Users' text stays text."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if re.fullmatch(r"-?\w[\w./-]*( \w[\w./-]*)*", value) and value != "null":
        return str(value)
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=1 << 30).strip()


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def line(
    key: str, value: Any, guesses: list[str] | None = None, questions: list[str] | None = None, indent: int = 0
) -> str:
    marks = "".join(
        f"  {mark}: {one_line('; '.join(texts))}" for mark, texts in ((GUESS, guesses), (OPEN, questions)) if texts
    )
    return f"{' ' * indent}{flow(key)}: {flow(value)}{marks}"


def comment(text: str, indent: int = 0) -> str:
    return f"{' ' * indent}# {one_line(text)}"
