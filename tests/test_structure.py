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


def concrete_parts():
    """The names of the priors and codecs that are not interfaces."""
    bases = {
        node.name: {ast.unparse(base) for base in node.bases}
        for path in (PACKAGE / "models").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ClassDef)
    }
    found = {"AbstractPrior", "AbstractCodec"}
    while more := {name for name in bases if bases[name] & found} - found:
        found |= more
    return {name for name in found if not name.startswith("Abstract")}


def type_checks(source):
    """The names that `isinstance`, `issubclass`, `match` or a comparison with `type` asks about."""
    for node in ast.walk(ast.parse(source)):
        text = (
            ast.unparse(node) if isinstance(node, ast.Call | ast.Compare | ast.MatchClass) else ""
        )
        if isinstance(node, ast.MatchClass) or text.startswith(
            ("isinstance(", "issubclass(", "type(")
        ):
            yield from re.findall(r"\w+", text)


def test_only_a_method_asks_which_prior_or_codec_it_has():
    parts = concrete_parts()
    assert {"SparsePrior", "CausalPrior", "IdentityCodec", "PCACodec"} <= parts
    assert "SparsePrior" in type_checks("fast = isinstance(model.prior, SparsePrior | None)")
    found = {
        path: names
        for path in PACKAGE.rglob("*.py")
        if "methods" not in path.relative_to(PACKAGE).parts
        and (names := parts & set(type_checks(path.read_text("utf-8"))))
    }
    assert found == {}
