"""The methods and worlds on offer."""

from dataclasses import dataclass
from typing import Any

from whyworld import catalogue
from whyworld.core.errors import SettingError
from whyworld.report.text import lines, table, tell


@dataclass(frozen=True, repr=False)
class Contents:
    """The contents are the methods and worlds on offer. The fields are the keys of `to_dict`."""

    methods: list[dict[str, Any]]
    worlds: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        """Return the lists as plain values that JSON can hold."""
        return dict(vars(self))

    def __str__(self) -> str:
        text = table(
            ("method", ""), [(method["name"], method["summary"]) for method in self.methods]
        )
        for world in self.worlds:
            rows = [
                (f"  {setting['name']}={_as_typed(setting['default'])}", setting["summary"])
                for setting in world["settings"]
            ]
            text += ["", f"world {world['name']}: {world['summary']}", *table(("", ""), rows)[1:]]
        return lines(*text)

    __repr__ = __str__


def contents() -> Contents:
    """List the methods that `fit` takes, and the worlds that `simulate` takes."""
    tell(*catalogue.refusals())
    methods = [
        {"name": name, "summary": method.summary} for name, method in catalogue.methods().items()
    ]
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
