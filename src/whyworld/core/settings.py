"""Settings of methods and worlds, checked before any work starts."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from whyworld.core.errors import SettingError

Effort = Literal["quick", "normal", "thorough"]
Variables = Literal["columns", "latent"]


class Settings(BaseModel):
    """The base of what `--set key=value` can change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Return checked settings, or raise a `SettingError` that names the first mistake."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0]) if first["loc"] else ""
            reason = first["msg"].removeprefix("Value error, ").rstrip(".")
            if first["type"] == "extra_forbidden":
                known = ", ".join(cls.model_fields)
                message = f"There is no setting {name!r}. The settings are: {known}."
            elif name:
                message = f"The setting {name}={values.get(name)} is not allowed. {reason}."
            else:
                message = f"{reason}."
            raise SettingError(message) from None
