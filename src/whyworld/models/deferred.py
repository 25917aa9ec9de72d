"""JAX and its libraries, imported on first use, since they take longer than a table's whole fit.

A module that tables pass through takes these names from here. Its compiled code then reads as any
other does, and costs nothing until it runs.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from jaxtyping import Key, UInt32

__all__ = [
    "QUICK_CODEGEN",
    "Array",
    "ArrayLike",
    "PRNGKeyArray",
    "PyTree",
    "eqx",
    "filter_jit",
    "jax",
    "jax_is_imported",
    "jnp",
    "optax",
    "when_jax_is_imported",
]

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# The first halves the time to compile, and the second saves setting up LLVM many times for each
# program.
QUICK_CODEGEN = {"xla_cpu_use_fusion_emitters": False, "xla_cpu_parallel_codegen_split_count": 1}
_HASTY = {
    "xla_backend_optimization_level": 2,
    "xla_llvm_disable_expensive_passes": True,
    **QUICK_CODEGEN,
}


class _Deferred:
    """A deferred module is imported when one of its names is first asked for."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        # Tools that inspect a module's globals ask each for names like `__wrapped__`.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(import_module(self._module), name)


if TYPE_CHECKING:
    import equinox as eqx
    import jax
    import jax.numpy as jnp
    import optax
    from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree
else:
    eqx, jax, jnp, optax = map(_Deferred, ("equinox", "jax", "jax.numpy", "optax"))
    # Annotations keep their dtypes and axes, which is all that the tests hold them to.
    Array = ArrayLike = PyTree = Any
    PRNGKeyArray = Key[Any, ""] | UInt32[Any, "2"]


def filter_jit(
    function: Callable[_Arguments, _Result], *, hasty: bool = False
) -> Callable[_Arguments, _Result]:
    """Apply `equinox.filter_jit` when the function is first called.

    `hasty` compiling takes under half the time. Small networks then run about as fast.
    """
    compiled = cache(
        lambda: eqx.filter_jit(function, compiler_options=_hasty_options() if hasty else None)  # pyright: ignore[reportCallIssue]
    )

    @wraps(function)
    def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        return compiled()(*arguments, **options)

    return call


@cache
def _hasty_options() -> dict[str, Any] | None:
    """Return XLA's options for the CPU, if this release still has them. It promises none."""
    if jax.default_backend() != "cpu":
        return None
    try:
        jax.jit(abs, compiler_options=_HASTY).lower(1.0).compile()
    except jax.errors.JaxRuntimeError:
        return None
    return _HASTY


def jax_is_imported() -> bool:
    """Return whether JAX is in use. Until then, no array is its own and nothing is compiled."""
    return "jax" in sys.modules


def when_jax_is_imported(action: Callable[[], object]) -> None:
    """Do this now if JAX is in use, and otherwise as soon as anyone imports it."""
    if jax_is_imported():
        action()
    else:
        _WATCHER.waiting.append(action)


class _Watcher:
    """The watcher is an import hook, since a plug-in or a user may be the first to import JAX."""

    def __init__(self) -> None:
        self.waiting: list[Callable[[], object]] = []

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "jax":
            return None
        specs = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        if (spec := next(filter(None, specs), None)) is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            while self.waiting:
                self.waiting.pop()()

        spec.loader.exec_module = execute_and_act
        return spec


_WATCHER = _Watcher()
if not jax_is_imported():
    sys.meta_path.insert(0, _WATCHER)
