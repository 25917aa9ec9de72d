"""Holds every function of whyworld to its array annotations while the tests run.

The rank, the kind of dtype and the size of each named axis are checked, across the arguments and
the result. NumPy's and JAX's arrays pass for each other, as they do in JAX. jaxtyping's own import
hook would check all other types as well, in every function, which makes the tests far slower.
"""

import ast
import inspect
import re
import sys
from functools import cache, wraps
from importlib.machinery import PathFinder, SourceFileLoader
from types import UnionType
from typing import Any, Union, get_args, get_origin

import jaxtyping

_ARRAY = re.compile(r"\b(Float|Int|Bool|UInt8|Shaped|Num|Real|Key)\d*\[")
violations: set[str] = set()
"""They are collected and not raised, so that no `except` hides one, and a test shows them all."""


def install():
    """Check the modules that are imported from now on."""
    sys.meta_path.insert(0, _Finder)


def checked(function):
    signature = inspect.signature(function)

    @cache
    def annotations():
        names = vars(jaxtyping) | function.__globals__
        return {name: _evaluated(hint, names) for name, hint in function.__annotations__.items()}

    def check(name, value):
        if not _fits(value, hint := annotations().get(name)):
            found = (
                [getattr(part, "shape", None) for part in value]
                if isinstance(value, tuple)
                else f"{getattr(value, 'dtype', type(value))} {getattr(value, 'shape', '')}"
            )
            place = f"{function.__module__}.{function.__qualname__}"
            violations.add(f"{place}: {name} is {found}, not {hint}".replace("jaxtyping.", ""))

    @wraps(function)
    def wrapper(*args, **kwargs):
        with jaxtyping.jaxtyped("context"):
            for name, value in signature.bind(*args, **kwargs).arguments.items():
                is_many = signature.parameters[name].kind == inspect.Parameter.VAR_POSITIONAL
                for part in value if is_many else [value]:
                    check(name, part)
            result = function(*args, **kwargs)
            check("return", result)
        return result

    return wrapper


def _evaluated(hint, names):
    """A hint that names what is imported only for the type checker cannot be checked."""
    try:
        return eval(hint, names) if isinstance(hint, str) else hint
    except NameError:
        return None


def _fits(value, hint):
    parts = get_args(hint)
    if get_origin(hint) in (Union, UnionType):
        arrays = [part for part in parts if _is_array(part)]
        is_other = not arrays or not hasattr(value, "shape") or isinstance(value, float)
        return is_other or any(_fits(value, part) for part in arrays)
    if get_origin(hint) is tuple and isinstance(value, tuple) and ... not in parts:
        return all([_fits(*pair) for pair in zip(value, parts, strict=True)])
    if not _is_array(hint):
        return True
    if isinstance(value, int | float) and not hasattr(value, "shape"):
        return all(axis[0] == "*" or axis == "..." for axis in hint.dim_str.split())
    try:
        return isinstance(value, _of_any_library(hint))
    except jaxtyping.AnnotationError:
        # A sum of axes, one of which no argument has.
        return value.ndim == len(hint.dim_str.split())


def _is_array(hint):
    return isinstance(hint, type) and issubclass(hint, jaxtyping.AbstractArray)


@cache
def _of_any_library(hint):
    return hint.dtype[Any, hint.dim_str]


class _Loader(SourceFileLoader):
    def get_code(self, fullname):
        """It is compiled afresh, so that no byte code with checks is left for other programs."""
        tree = ast.parse(self.get_source(fullname))
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                hints = ast.unparse(node.args) + (ast.unparse(node.returns) if node.returns else "")
                if _ARRAY.search(hints):
                    name = ast.Name("__checked__", ast.Load())
                    node.decorator_list.append(ast.copy_location(name, node))
        return compile(tree, self.path, "exec", dont_inherit=True)

    def exec_module(self, module):
        module.__checked__ = checked
        super().exec_module(module)


class _Finder(PathFinder):
    @classmethod
    def find_spec(cls, fullname, path=None, target=None):
        if not fullname.startswith("whyworld."):
            return None
        if spec := super().find_spec(fullname, path, target):
            spec.loader = _Loader(fullname, spec.origin)
        return spec

    @classmethod
    def find_distributions(cls, *args, **kwargs):
        """The usual finder lists them, and once is enough."""
        return iter(())
