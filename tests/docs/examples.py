"""The examples in the README and the manual."""

import re
import runpy
import shlex
from functools import cache
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


class Command(NamedTuple):
    words: list[str]
    """Those after `whyworld`."""
    alone: bool
    """Whether no other program starts it or feeds it."""


@cache
def as_built(page):
    """Return a page's text, with the parts that the site generates from the code."""
    hook = runpy.run_path(str(ROOT / "docs/reference.py"))["on_page_markdown"]
    return hook(PAGES[page].read_text("utf-8"))


def examples(place):
    """Yield the Python and the commands of `PAGE` or of `PAGE#Heading`, in their order."""
    page, _, heading = place.partition("#")
    source = PAGES[page].read_text("utf-8")
    if heading:
        source = source.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    for language, text in _FENCED.findall(source):
        if language == "python":
            yield text
        elif language in ("", "bash"):
            for line in text.replace("\\\n", " ").splitlines():
                if found := re.search(r"(?:^|\| |^srun .*? )whyworld (.*)", line):
                    yield Command(shlex.split(found[1], comments=True), found.start(1) == 9)


def quoted_commands(page):
    """Those within sentences and under tables."""
    text = _FENCED.sub("", PAGES[page].read_text("utf-8"))
    return [shlex.split(one) for one in re.findall(r"`whyworld ([a-z][^`]*)`", text)]
