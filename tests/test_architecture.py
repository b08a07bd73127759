"""Rules of the code's shape that the import rules cannot state."""

import ast
import re
from collections import Counter

from tests.support import ROOT

SOURCE = {
    path.relative_to(ROOT): ast.parse(path.read_text())
    for package in ("common", "client", "server", "simulation")
    for path in (ROOT / package).rglob("*.py")
}
COUNT = re.compile(r"len\([\w.]*\b(classes|series|confusion|modelled\w*)\)|[\w.]*\bmargins(\.shape\[1\])?|classes")


def branches_on_classes(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare) and COUNT.fullmatch(ast.unparse(node.left)):
            yield from (ast.unparse(node) for other in node.comparators if isinstance(other, ast.Constant))


def test_only_the_outcomes_kind_branches_on_the_number_of_classes():
    found = {str(path): branches for path, tree in SOURCE.items() if (branches := list(branches_on_classes(tree)))}
    assert found == {"common/study/outcome_kinds.py": ["classes == 2"]}


def test_no_class_name_has_two_meanings():
    names = Counter(node.name for tree in SOURCE.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_analysis_has_no_clock_and_no_file():
    modules = {
        name.partition(".")[0]
        for path, tree in SOURCE.items()
        for node in ast.walk(tree)
        if path.is_relative_to("common/analysis") and isinstance(node, ast.Import | ast.ImportFrom)
        for name in ([node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names])
    }
    assert "numpy" in modules and not modules & {"time", "datetime", "os", "pathlib", "random", "secrets", "grpc"}
