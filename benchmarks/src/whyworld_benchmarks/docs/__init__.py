"""The docs' tables and figures, written from the results in their folder `results`."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from whyworld.core.errors import SettingError
from whyworld.core.storage.files import replacing
from whyworld_benchmarks.docs.blocks import Block
from whyworld_benchmarks.docs.figures import draw, shows

RESULTS = "results"
_START = re.compile(r"^<!-- results$", re.M)
_BLOCK = re.compile(
    r"^(<!-- results\n((?:(?!-->).)*)-->\n)(?:(?!^<!-- results$).)*?^(<!-- end of results -->)$",
    re.M | re.S,
)


def refresh(docs: Path, *, write: bool = True) -> list[Path]:
    """The pages and figures that disagree with the results, and that are mended if `write`."""
    if not docs.is_dir():
        raise SettingError(f"There is no folder {docs}. Name the one that holds the pages.")
    # Every block is read before any file is written.
    pages = [(page, *_rendered(page, docs)) for page in _pages(docs)]
    stale = []
    for page, text, blocks in pages:
        changes: dict[Path, Callable[[], bytes]] = {}
        if text != page.read_text("utf-8"):
            changes[page] = text.encode
        for block in blocks:
            if block.figure is not None and not shows(block.figure, block):
                changes[block.figure] = partial(draw, block)
        stale += changes
        for path, content in changes.items() if write else ():
            with replacing(path) as file:
                file.write(content())
    return stale


def _pages(docs: Path) -> Iterator[Path]:
    yield from sorted(docs.glob("*.md"))
    yield from docs.parent.glob("README.md")


def _rendered(page: Path, docs: Path) -> tuple[str, list[Block]]:
    blocks: list[Block] = []

    def filled(found: re.Match[str]) -> str:
        blocks.append(Block.parse(found[2], docs / RESULTS))
        return f"{found[1]}{blocks[-1].markdown(page.parent)}\n{found[3]}"

    old = page.read_text("utf-8")
    try:
        new = _BLOCK.sub(filled, old)
    except SettingError as error:
        raise SettingError(f"In {page}: {error}") from None
    if len(blocks) != len(_START.findall(old)):
        raise SettingError(f"In {page}, a block has no end. Add <!-- end of results --> to it.")
    return new, blocks
