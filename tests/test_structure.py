"""What the import linter cannot see of the design."""

import ast
import re
import tomllib
from pathlib import Path

from whyworld import catalogue

ROOT = Path(__file__).parents[1]
PACKAGE, BENCHMARKS = ROOT / "src/whyworld", ROOT / "benchmarks/src"
# `auto` is also a word of `--environment` and of matplotlib, so it counts only after `method`.
NAMES = "|".join(name for name in catalogue.METHODS if name != catalogue.DEFAULT_METHOD)
NAMED = re.compile(rf"(?<![\w-])({NAMES})(?![\w-])|method\W+{catalogue.DEFAULT_METHOD}\b")


def texts(tree):
    """But for docstrings."""
    remarks = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and id(node) not in remarks:
            yield str(node.value)


def leaks(source, *, experiment):
    """A benchmark names the methods that it compares, as any user does, but may not ask which."""
    tree = ast.parse(source)
    tests = [node for node in ast.walk(tree) if isinstance(node, ast.Compare | ast.MatchValue)]
    asked = [test for test in tests if "method" in ast.unparse(test)]
    found = [text for part in (tests if experiment else [tree]) for text in texts(part)]
    return [
        *filter(NAMED.search, found),
        *(text for test in asked for text in texts(test) if text == catalogue.DEFAULT_METHOD),
    ]


def test_only_the_catalogue_knows_the_names_of_methods():
    found = {}
    for root in (PACKAGE, BENCHMARKS):
        for path in root.rglob("*.py"):
            names = leaks(path.read_text("utf-8"), experiment=root == BENCHMARKS)
            if names and "catalogue" not in path.relative_to(root).parts:
                found[path] = names
    assert found == {}


def test_a_leaked_name_is_seen():
    assert leaks('raise Error("Use multi-rssm, or --method auto.")', experiment=False)
    assert leaks('steps = 5 if method in ("vcd", "rssm") else 1', experiment=True)
    assert leaks('ours = trial.method == "auto"', experiment=True)
    assert not leaks('fit(data, method="vcd")', experiment=True)


def test_every_package_has_a_layer_and_no_import_is_excused():
    tools = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]
    layers, *_ = contracts = tools["importlinter"]["contracts"]
    assert layers["type"] == "layers" and layers["exhaustive"]
    assert [key for one in contracts for key in one if "ignore" in key] == []
