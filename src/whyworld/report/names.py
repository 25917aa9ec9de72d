"""Users' names made short, so that no two look alike."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import PurePath

from whyworld.core.text import printable

# Any fewer, and an ellipsis would leave nothing on one side of it.
_FEWEST_LETTERS = 3
_LAST_WORD, _FIRST_WORD = re.compile(r"[^\W_]*$"), re.compile(r"[^\W_]*")


def short_names(names: Iterable[str], longest: int) -> dict[str, str]:
    """Return each name in at most so many letters, keeping what tells it from the others."""
    texts = {name: printable(name) for name in names}
    short = _told_apart(set(texts.values()), longest)
    counts = Counter(short[text] for text in texts.values())
    found = {}
    for number, (name, text) in enumerate(texts.items(), 1):
        tag = f" #{number}" * (counts[short[text]] > 1)
        found[name] = _cut(short[text], longest - len(tag)) + tag
    return found


def _cut(text: str, longest: int) -> str:
    if len(text) <= longest:
        return text
    return f"{text[: longest // 2]}…{text[len(text) - (longest - 1) // 2 :]}"


def _shared_start(texts: Sequence[str]) -> str:
    columns = takewhile(lambda letters: len({*letters}) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in columns)


def _told_apart(texts: set[str], longest: int) -> dict[str, str]:
    """Cut out each text's middle, or else the words that it shares with its lookalikes."""
    groups, found = defaultdict[str, list[str]](list), {}
    for text in texts:
        groups[_cut(text, longest)].append(text)
    for cut, group in groups.items():
        head = _LAST_WORD.sub("", _shared_start(group), 1)
        tail = _shared_start([text[len(head) :][::-1] for text in group])[::-1]
        tail = _FIRST_WORD.sub("", tail, 1)
        if len(group) == 1 or longest - 2 < _FEWEST_LETTERS:
            found |= dict.fromkeys(group, cut)
            continue
        if not (head or tail):
            head = _shared_start(group)
            tail = _shared_start([text[len(head) :][::-1] for text in group])[::-1]
        middles = {text: text[len(head) : len(text) - len(tail)] for text in group}
        short = _told_apart(set(middles.values()), longest - 2)
        spare = longest - 2 - max(map(len, short.values()))
        start = f"{head[: spare // 2]}…" * bool(head)
        end = f"…{tail[max(len(tail) - (spare + 1) // 2, 0) :]}" * bool(tail)
        found |= {text: start + short[middle] + end for text, middle in middles.items()}
    return found


def file_labels(files: Iterable[str]) -> dict[str, str]:
    """Return each file's name, with only those folders that it takes to tell them apart.

    A page is sent to others, who need not learn where its author keeps things.
    """
    parts = {file: PurePath(file).parts for file in files}
    labels = {file: file for file in parts}
    for depth in range(max(map(len, parts.values()), default=0), 0, -1):
        tails = {file: "/".join(own[-depth:]) for file, own in parts.items()}
        counts = Counter(tails.values())
        labels |= {file: tail for file, tail in tails.items() if counts[tail] == 1}
    return labels
