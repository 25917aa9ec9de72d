"""Keeping a process that fits many models alive."""

from itertools import count

from whyworld.models.deferred import jax, jax_is_imported

_MODELS_BETWEEN_CLEARINGS = 16
_models = count(1)


def make_room() -> None:
    """Clear JAX's caches after every few models.

    Each model's compiled code takes about 1,000 memory maps, which JAX keeps. Linux allows 65,530
    by default, and past that the process crashes.
    """
    if next(_models) % _MODELS_BETWEEN_CLEARINGS == 0 and jax_is_imported():
        jax.clear_caches()
