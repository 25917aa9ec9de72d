"""Floating-point operations in matrix products, counted in a traced program.

XLA's own cost analysis counts the body of a loop once, whatever its length.
"""

import math

from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr


def multiplying_operations(program: Jaxpr) -> int:
    """Two for each multiplication. Where the work depends on the data, the least is counted."""
    return _count(dce_jaxpr(program, [True] * len(program.outvars))[0])


def _count(program: Jaxpr) -> int:
    return sum(map(_in_equation, program.eqns))


def _in_equation(equation: JaxprEqn) -> int:
    inner = [_count(program) for program in jaxprs_in_params(equation.params)]
    match equation.primitive.name:
        case "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            left, result = (one[0].aval.shape for one in (equation.invars, equation.outvars))  # pyright: ignore[reportAttributeAccessIssue]
            return 2 * math.prod(result) * math.prod(left[axis] for axis in contracted)
        case "scan":
            return equation.params["length"] * sum(inner)
        case "cond":
            return min(inner)
        case "while":
            return 0
        case _:
            return sum(inner)
