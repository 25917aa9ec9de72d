"""What the page asks, and what answers it."""

from typing import Annotated, Any, Protocol

from pydantic import BaseModel, ConfigDict, Field

from whyworld.core.errors import SettingError

_Index = Annotated[int, Field(ge=0)]
_Value = Annotated[float, Field(allow_inf_nan=False)]


class Step(BaseModel):
    """A step is what is to be different in one frame. Keys are positions in a list."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    values: dict[_Index, _Value] = {}
    """Variables to move."""
    actions: dict[_Index, _Value] = {}


class Question(Step):
    """A question is a moment of an episode, and what is to be different from there."""

    episode: _Index
    frame: _Index
    earlier: list[Step] = []
    """Steps of one frame each that lead from `frame` to the present."""
    follows: dict[_Index, _Index] = {}
    """From a variable to the environment whose mechanism it is to follow."""

    @property
    def steps(self) -> list[Step]:
        """The earlier steps, and then that of the present."""
        return [*self.earlier, self]

    @property
    def is_edited(self) -> bool:
        return bool(self.follows) or any(step.values or step.actions for step in self.steps)


class Backend(Protocol):
    """A backend is what the server asks for the page's content."""

    def overview(self) -> dict[str, Any]:
        """Return the variables, actions and episodes that the page offers."""
        ...

    def answer(self, question: Question) -> dict[str, Any]:
        """Return the forecast, or raise a `WhyworldError` if the question does not fit."""
        ...


def check_index(kind: str, index: int, count: int) -> None:
    """Refuse an index that is past the last of `count` things of this kind."""
    if index >= count:
        raise SettingError(f"There is no {kind} {index}: there are {count}, counted from 0.")
