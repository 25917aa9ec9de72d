"""Every example uses verbs, flags, settings and arguments that exist, whether or not it is run."""

import ast
import inspect
import re
from dataclasses import fields

import pytest
import typer
import whyworld_benchmarks as benchmarks
from docs.examples import PAGES, ROOT, Command, as_built, examples, quoted_commands
from promises import surface

import whyworld
from whyworld import catalogue, extend
from whyworld.cli import app
from whyworld.cli.options import settings
from whyworld.data.options import ReadOptions

VERBS = typer.main.get_command(app).commands
OWNERS = {"whyworld": whyworld, "extend": extend, "model": whyworld.Model, "worn": whyworld.Model}
DATA_OPTIONS = {one.name for one in fields(ReadOptions)}
every_page = pytest.mark.parametrize("page", PAGES)


def check_command(verb, *words, whole=True):
    """A command within a sentence may leave out its arguments."""
    command = VERBS[verb]
    command.make_parser(command.context_class(command)).parse_args(list(words))
    given = command.make_context(verb, list(words), resilient_parsing=not whole).params
    own = settings(given.get("assignments") or given.get("settings"))
    if verb == "benchmark" and not (given["suite"] or "SUITE").isupper():
        assert given["suite"] in benchmarks._SUITES
    if verb == "simulate" and own:
        catalogue.world(given["world"]).settings().parse(own)
    if verb in ("fit", "compare") and own:
        catalogue.method(given["method"]).recipe().settings.parse(own)


def check_python(text):
    for call in (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)):
        owner, _, name = ast.unparse(call.func).partition(".")
        if owner in OWNERS and name.isidentifier():
            signature = inspect.signature(getattr(OWNERS[owner], name))
            arguments = [None] * (len(call.args) + (OWNERS[owner] is whyworld.Model))
            bound = signature.bind(*arguments, **{one.arg: None for one in call.keywords})
            passed_on = inspect.signature(whyworld.fit).parameters if name == "compare" else ()
            assert set(bound.arguments.get("options", ())) <= {*DATA_OPTIONS, *passed_on}


@every_page
def test_examples_fit_the_real_options(page):
    for example in examples(page):
        check_command(*example.words) if isinstance(example, Command) else check_python(example)
    for words in quoted_commands(page):
        check_command(*words, whole=False)


@pytest.mark.parametrize(
    "words",
    [
        "graph m --jsn",
        "fit runs",
        "fit runs -o m --set stepz=1",
        "simulate particles -o p --set a=1",
    ],
)
def test_a_wrong_command_is_seen(words):
    with pytest.raises(Exception, match=r"No such option|Missing|no setting"):
        check_command(*words.split())


def test_a_wrong_call_is_seen():
    with pytest.raises(AssertionError):
        check_python("model.predict('today.csv', horizen=5)")


@every_page
def test_flags_within_sentences_exist(page):
    flags = {flag for verb in VERBS.values() for option in verb.params for flag in option.opts}
    quoted = re.findall(r"`(--[\w-]+)", PAGES[page].read_text("utf-8"))
    assert set(quoted) <= {*flags, "--help"}


def test_the_manual_shows_every_name_that_is_promised():
    plug_in = [path.read_text("utf-8") for path in ROOT.glob("examples/plugin/*.py")]
    shown = set(re.findall(r"\w+", " ".join([*map(as_built, PAGES), *plug_in])))
    # Names of positional arguments, of the example table and of groups in the record are not.
    unpromised = re.compile(r"\b\d+: \w+|^(position|speed|DATA OPTIONS)")
    hidden = {
        (heading, line)
        for heading, line in surface.promised()
        if not heading.startswith("saved")
        and not set(re.findall(r"\w+", unpromised.sub("NAME", line))) <= shown
    }
    assert not hidden, f"Describe these in the manual:\n{surface.written(hidden)}"


def test_the_contents_have_every_page_and_links_from_outside_hold():
    listed = set(re.findall(r"\]\(([\w-]+\.md)\)", PAGES["index.md"].read_text("utf-8")))
    assert listed == set(PAGES) - {"README.md", "index.md"}
    # MkDocs checks the links among the pages.
    for name in ("README.md", "CONTRIBUTING.md"):
        for target in re.findall(r"\]\(([^):#]+)[#)]", (ROOT / name).read_text("utf-8")):
            assert (ROOT / target).exists(), target


def test_the_guide_for_contributors_names_files_that_exist():
    paths = re.findall(r"`(\w+/[\w/.]+)`", (ROOT / "CONTRIBUTING.md").read_text("utf-8"))
    roots = ROOT, ROOT / "src/whyworld"
    missing = {path for path in paths if not any((root / path).exists() for root in roots)}
    assert paths and missing <= {"build/site"}
