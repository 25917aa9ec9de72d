"""Methods and worlds from other packages: registered by a call, or installed as entry points."""

from __future__ import annotations

import inspect
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, runtime_checkable

from whyworld.core.errors import SettingError

if TYPE_CHECKING:
    import numpy as np

    from whyworld.core.settings import Settings
    from whyworld.methods.recipe import Recipe

_NAME = re.compile(r"[a-z][a-z0-9-]{0,39}")
_NAME_RULE = "up to 40 small letters, digits and hyphens that start with a letter"


@dataclass(frozen=True)
class Simulator:
    """A world, as a plug-in gives it."""

    settings: type[Settings]
    """Every one has a default."""
    simulate: Callable[[Any, int], Mapping[str, np.ndarray]]
    """(settings, seed) to episodes in the array format."""


@runtime_checkable
class _Loadable(Protocol):
    """An entry point, whose class is another once anything imports `importlib_metadata`."""

    value: str

    def load(self) -> Any: ...


@dataclass(frozen=True)
class Entry:
    """An entry is a plug-in's method or world, which is loaded and checked on first use."""

    name: str
    summary: str
    source: object
    """The thing itself, or the entry point that leads to it."""

    def check(self) -> None:
        """Raise a `SettingError` if it cannot be used."""
        raise NotImplementedError

    def files(self) -> list[Path]:
        """Return the files that hold its code, as far as can be told."""
        parts = vars(self._load()).values()
        found = set[Path]()
        for part in (getattr(member, "func", member) for member in parts):
            with suppress(TypeError, OSError):
                found.add(Path(inspect.getfile(part)))
        ours = Path(__file__).parents[1]
        theirs = {file for file in found if file.is_file() and not file.is_relative_to(ours)}
        packages = {file.parent for file in theirs if (file.parent / "__init__.py").exists()}
        return sorted(theirs | {file for package in packages for file in package.rglob("*.py")})

    def _load(self) -> Any:
        if not isinstance(self.source, _Loadable):
            return self.source
        try:
            return self.source.load()
        except Exception as error:
            raise SettingError(
                f"The plug-in {self.name!r} cannot be loaded from {self.source.value}: "
                f"{type(error).__name__}: {error}. Mend or uninstall its package."
            ) from error

    def _checked(self, kind: type) -> Any:
        # Not at the top, since `--help` should not wait for pydantic.
        from whyworld.core.settings import Settings

        thing = self._load()
        if not isinstance(thing, kind):
            raise SettingError(
                f"{self.name!r} is a {type(thing).__name__}. Make it a "
                f"whyworld.extend.{kind.__name__}."
            )
        settings = thing.settings
        if not (isinstance(settings, type) and issubclass(settings, Settings)):
            raise SettingError(
                f"The settings of {self.name!r} must be a subclass of whyworld.extend.Settings."
            )
        return thing


class OutsideMethod(Entry):
    """This is the entry of a plug-in's method."""

    def check(self) -> None:
        self.recipe()

    def recipe(self) -> Recipe:
        """Load the recipe, and return it once it is checked."""
        from equinox import Module

        from whyworld.methods.recipe import Recipe
        from whyworld.models.trees import Part

        recipe = self._checked(Recipe)
        parts = recipe.parts.values() if isinstance(recipe.parts, Mapping) else [None]
        if not all(isinstance(part, type) and issubclass(part, Module | Part) for part in parts):
            raise SettingError(
                f"The parts of {self.name!r} must be a dict from names to equinox.Module classes."
            )
        return recipe


class OutsideWorld(Entry):
    """This is the entry of a plug-in's world."""

    def check(self) -> None:
        self.settings()

    def simulator(self) -> Callable[[Any, int], dict[str, np.ndarray]]:
        """Return its simulator, wrapped so that a wrong kind of result gets a clear error."""
        simulate = self._checked(Simulator).simulate

        def checked(settings: Any, seed: int) -> dict[str, np.ndarray]:
            if not isinstance(arrays := simulate(settings, seed), Mapping):
                raise SettingError(
                    f"The world {self.name!r} gave a {type(arrays).__name__}. It must return a "
                    "dict in the array format."
                )
            return dict(arrays)

        return checked

    def settings(self) -> type[Settings]:
        """Return the class of its settings, each of which must have a default."""
        settings = self._checked(Simulator).settings
        if needed := [
            name for name, setting in settings.model_fields.items() if setting.is_required()
        ]:
            raise SettingError(f"Give the setting {needed[0]} of {self.name!r} a default.")
        return settings


_Kind = TypeVar("_Kind", bound=Entry)


@dataclass(frozen=True)
class Registry(Generic[_Kind]):
    """A registry holds the methods, or the worlds, that plug-ins offer."""

    noun: str
    kind: type[_Kind]
    ours: Collection[str]
    """Names that no plug-in may take."""
    registered: dict[str, _Kind] = field(default_factory=dict)

    def register(self, name: str, thing: object, summary: str, replace: bool) -> None:
        """Add an entry for as long as the program runs."""
        if refusal := self._refusal(name):
            raise SettingError(refusal)
        if not replace and name in self.entries():
            raise SettingError(
                f"There is already a {self.noun} {name!r}. Choose another name, or pass "
                "replace=True."
            )
        entry = self.kind(name, str(summary), thing)
        entry.check()
        self.registered[name] = entry

    def entries(self) -> dict[str, _Kind]:
        """Return the installed and the registered entries by name, and import none."""
        points, refusals = self._points(), self.refusals()
        installed = {
            point.name: self.kind(point.name, _summary(point), point)
            for point in points
            if point.name not in refusals
        }
        return installed | self.registered

    def refusals(self) -> dict[str, str]:
        """Return the reason for each entry point that is passed over."""
        points = self._points()
        counts, result = Counter(point.name for point in points), {}
        for point in points:
            repeated = f"Several packages offer a {self.noun} {point.name!r}. Keep only one."
            if reason := self._refusal(point.name) or repeated * (counts[point.name] > 1):
                result[point.name] = f"The plug-in {point.value} is not used. {reason}"
        return result

    def _points(self) -> list[EntryPoint]:
        return sorted(entry_points(group=f"whyworld.{self.noun}s"), key=lambda point: point.name)

    def _refusal(self, name: object) -> str:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            return f"A {self.noun} cannot be called {name!r}. Use {_NAME_RULE}."
        if name in (taken.partition(":")[0] for taken in self.ours):
            return f"whyworld has its own {self.noun} {name!r}. Choose another name."
        return ""


def _summary(point: EntryPoint) -> str:
    if point.dist is None:
        return f"from {point.module}"
    about = point.dist.metadata.get_all("Summary") or []
    return ": ".join([f"from {point.dist.name}", *about])
