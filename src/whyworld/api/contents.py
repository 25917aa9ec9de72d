"""The methods and worlds on offer."""

from dataclasses import dataclass
from typing import Any

from whyworld import catalogue
from whyworld.core.errors import SettingError
from whyworld.report.text import lines, table, tell


@dataclass(frozen=True, repr=False)
class Contents:
    """The fields are the keys of `to_dict`."""

    methods: list[dict[str, Any]]
    worlds: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def __str__(self) -> str:
        text = table(("method", ""), [(one["name"], one["summary"]) for one in self.methods])
        for world in self.worlds:
            rows = [
                (f"  {one['name']}={_as_typed(one['default'])}", one["summary"])
                for one in world["settings"]
            ]
            text += ["", f"world {world['name']}: {world['summary']}", *table(("", ""), rows)[1:]]
        return lines(*text)

    __repr__ = __str__


def contents() -> Contents:
    """The methods that `fit` takes, and the worlds that `simulate` takes, with their settings."""
    tell(*catalogue.refusals())
    methods = [{"name": name, "summary": one.summary} for name, one in catalogue.methods().items()]
    worlds = []
    for name, world in catalogue.worlds().items():
        try:
            kind = world.settings()
        except SettingError as error:
            tell(str(error))
            continue
        settings = [
            {"name": key, "default": default, "summary": kind.model_fields[key].description}
            for key, default in kind().model_dump(mode="json").items()
        ]
        worlds.append({"name": name, "summary": world.summary, "settings": settings})
    return Contents(methods, worlds)


def _as_typed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
