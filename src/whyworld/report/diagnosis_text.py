"""A diagnosis in words and tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from whyworld.report.text import counted, lines, listing, table

_Entry = Mapping[str, Any]
_ROWS_SHOWN = 10
_STRETCHES_SHOWN = 3


def changed_names(entries: Sequence[_Entry]) -> list[str]:
    """Return the variables of those entries that are marked as changed."""
    return [entry["variable"] for entry in entries if entry["changed"]]


def describe(diagnosis: _Entry) -> str:
    """Return a diagnosis, given as its `to_dict`, as text for the terminal."""
    mechanisms, episodes = diagnosis["mechanisms"], diagnosis["episodes"]
    changed, retuned = changed_names(mechanisms), changed_names(diagnosis["controller"])
    headline = diagnosis["verdict"].capitalize() + (f": {listing(changed)}" if changed else "")
    text = [f"Plant: {headline}. Controller changed: {listing(retuned)}" if retuned else headline]
    first = diagnosis["inputs"][0]
    if diagnosis["verdict"] == "changed" and first["effect"] is not None:
        text.append(f"{effect_in_words(first['name'], first['effect'])}.")
    text += [
        f"{entry['variable']} shows around x = {place['x']:.0f}, y = {place['y']:.0f} in frame "
        f"{entry['onset']} of episode {entry['stretches'][0]['episode']}."
        for entry in mechanisms[:_ROWS_SHOWN]
        if (place := entry.get("place"))
    ]
    if picture := diagnosis["picture"]:
        text.append(picture["summary"])
    if since := mechanisms[0].get("onset_date"):
        text.append(f"{mechanisms[0]['variable']} changed at {since.replace('T', ' ')}.")
    text.append(
        f"Against {diagnosis['against']}, at a false-alarm rate of "
        f"{100 * diagnosis['false_alarm']:g}%. "
        f"The closest known environment is {diagnosis['closest']}."
    )
    shown = mechanisms[: max(_ROWS_SHOWN, len(changed))]
    text += ["", *_table("mechanism", shown, len(episodes))]
    text += _more(len(mechanisms) - len(shown), "mechanism")
    if retuned:
        text += ["", *_table("controller of", diagnosis["controller"], len(episodes))]
    if len(episodes) > 1:
        rows = [
            (e["episode"], e["file"], e["verdict"], listing(changed_names(e["mechanisms"]), 5))
            for e in episodes[: 2 * _ROWS_SHOWN]
        ]
        text += ["", *table(("episode", "file", "verdict", "changed"), rows)]
        text += _more(len(episodes) - len(rows), "episode")
    return lines(*text, *([""] if diagnosis["notes"] else []), *diagnosis["notes"])


def _table(title: str, entries: Sequence[_Entry], episodes: int) -> list[str]:
    rows = [
        (
            entry["variable"],
            entry["shape"] or ("no" if entry["verdict"] == "unchanged" else entry["verdict"]),
            entry["score"],
            entry["test"],
            None if entry["fault"] == "unknown" else entry["fault"],
            entry["size"],
            _stretches(entry["stretches"], episodes),
            entry["input"] and effect_in_words(entry["input"], entry["effect"]),
        )
        for entry in entries
    ]
    return table((title, "changed", "score", "test", "fault", "size", "rows", "how"), rows)


def _stretches(stretches: Sequence[_Entry], episodes: int) -> str | None:
    if not stretches:
        return None
    if episodes > 1:
        return f"in {counted(len({stretch['episode'] for stretch in stretches}), 'episode')}"
    return listing(
        (f"{stretch['start']}:{stretch['stop']}" for stretch in stretches), _STRETCHES_SHOWN
    )


def effect_in_words(name: str, effect: float | None) -> str:
    """Return a phrase for the share by which an input's effect has changed."""
    if effect is None:
        return f"{name} acts differently"
    if effect < -1.25:
        return f"{name} acts the other way"
    if effect < -0.95:
        return f"{name} does next to nothing"
    return f"{name} does {abs(effect):.0%} {'less' if effect < 0 else 'more'}"


def _more(count: int, noun: str) -> list[str]:
    return [f"... and {counted(count, f'more {noun}')}, which --json lists"] if count else []
