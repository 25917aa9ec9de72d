"""Keeping the model that does best on held-out data, of those that a descent passes through."""

from collections.abc import Callable
from typing import Any, NamedTuple

_CHECKS = 20


class Best(NamedTuple):
    """The best model so far comes with its held-out loss, and the number of checks made."""

    model: Any
    loss: float
    checks: int = 0


def keep_best(loss_of: Callable[[Any], Any], best: Best, model: Any, spent: float) -> Best:
    """Return the better of `best` and this model, which is scored only when a check is due."""
    if (checks := int(spent * _CHECKS)) <= best.checks:
        return best
    loss = float(loss_of(model))
    return Best(model, loss, checks) if loss < best.loss else best._replace(checks=checks)
