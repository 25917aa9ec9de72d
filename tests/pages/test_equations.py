"""A written equation, evaluated as it is printed, is its mechanism."""

import re
from dataclasses import replace

import numpy as np
import pytest
from promises.saved import FOLDER, MODEL

import whyworld
from whyworld.analysis.equations import written_equations
from whyworld.core.scaling import Scaling
from whyworld.models.priors.features import Feature, Features, Shape

NAMES, DEPTH, NOISE = ("x", "y", "u"), 12, 0.01
FEATURES = {
    "lags": [Feature(1), Feature(1, 1), Feature(2, 3)],
    "changes": [Feature(0, 0, Shape.CHANGE, 9.0), Feature(2, 2, Shape.CHANGE, 0.7, 0.2)],
    "waves": [Feature(1, 0, Shape.WAVE, 1.3, 0.4), Feature(1, 1, Shape.WAVE, -2.0, np.pi / 2)],
    "signs": [Feature(1, 0, Shape.SIGN, 30.0, 2.0), Feature(0, 1, Shape.DIRECTION, -4.0)],
    "hinges": [Feature(2, 0, Shape.RAMP, 1.5, -0.4), Feature(1, 1, Shape.RAMP, -0.8, 0.3)],
    "smoothed": [Feature(2, 1, inertia=3), Feature(1, 0, Shape.CHANGE, 2.0, inertia=2)],
    "products": [Feature(1, 0, Shape.WAVE, 1.0, 1.0), Feature(2, 1), Feature(1, 0, Shape.RAMP)],
}
UNITS = {
    "near zero": Scaling(centre=(0.0, 3.0, -0.004), spread=(1.0, 0.9, 0.001)),
    "far from zero": Scaling(centre=(1e9, 101325.0, -273.15), spread=(3.0, 10.0, 0.02)),
}


@pytest.fixture(scope="module")
def world():
    return whyworld.load(FOLDER / "auto" / MODEL)._fitted.world


def with_law(world, features, persistence, periods=None):
    """The first variable gets these features, and products of up to three of them."""
    features = [Feature(0), *features]
    count, bank = len(features), world.prior.bank
    factors = [[0, 1, count], [1, 2, count], [2, 2, 1]]
    weights = np.random.default_rng(0).uniform(-1, 1, 1 + count + len(factors))
    weights[1] = persistence
    bank = replace(
        bank,
        features=Features.of([features] * 2),
        bounds=np.tile([[-np.inf], [np.inf]], (2, 1, count)),
        factors=np.array([factors] * 2),
        coefficients=np.array([weights] * 2),
        input_mask=np.zeros((2, count)),
        scale=np.full(2, NOISE),
    )
    limits, owners = np.tile([[-np.inf], [np.inf]], 2), np.array([[0, 1]])
    changes = {"bank": bank, "limits": limits, "owners": owners, "periods": periods}
    return replace(world, prior=replace(world.prior, depth=DEPTH, **changes))


def evaluated(text, history):
    """Follows the manual. `history` is in the user's units, with the present first."""

    def earlier(values, steps):
        return np.roll(values, -steps, axis=1)

    def smooth(values, steps):
        weights = (1 - 1 / steps) ** np.arange(3 * (steps - 1) + 1)
        return sum(w * earlier(values, age) for age, w in enumerate(weights)) / weights.sum()

    subject, formula = text.split(" = ")
    for pattern, code in {
        r"(?<=\d) (?=[(a-zΔ])|·": "*",
        "²": "**2",
        "³": "**3",
        r"Δ(\w)\[-(\d+)\]": r"(earlier(\1, \2 - 1) - earlier(\1, \2))",
        r"(\w)\[-(\d+)\]": r"earlier(\1, \2)",
    }.items():
        formula = re.sub(pattern, code, formula)
    scope = {"sin": np.sin, "cos": np.cos, "tanh": np.tanh, "max": np.maximum}
    scope |= {"earlier": earlier, "smooth": smooth, "wrap": lambda a: (a + 180) % 360 - 180}
    answer = eval(formula, scope | dict(zip(NAMES, np.moveaxis(history, -1, 0), strict=True)))
    return (answer + history[..., 0] * (subject == "Δx"))[:, 0]


def check(world, units, history):
    equation, _ = written_equations(world, 0, NAMES, units)
    means = world.prior.on_host(world.prior.scenario(0)).predict(history)[0][:, 0]
    means = units.centre[0] + units.spread[0] * means
    printed = evaluated(equation.text(), units.restore(history))
    assert np.abs(printed - means).max() < 0.1 * NOISE * units.spread[0]
    return equation, means - units.restore(history)[:, 0, 0] * equation.is_stepwise


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("persistence", [1.0, 0.2])
@pytest.mark.parametrize("kind", FEATURES)
def test_an_equation_as_printed_gives_its_mechanisms_mean(world, kind, persistence, units):
    history = np.random.default_rng(1).uniform(-1.5, 1.5, (200, DEPTH, 3))
    equation, answers = check(with_law(world, FEATURES[kind], persistence), UNITS[units], history)
    assert equation.subject == ("Δx" if persistence == 1 else "next x")
    assert equation.value(history) == pytest.approx(answers, abs=1e-3)


def test_an_angle_may_be_logged_in_any_turn(world):
    units = Scaling(centre=(0.0, -40.0, 0.0), spread=(1.0, 50.0, 1.0))
    features = [Feature(1), Feature(1, 0, Shape.WAVE, np.radians(50), 0.3)]
    random, period = np.random.default_rng(2), 360 / 50
    history = random.uniform(-1.5, 1.5, (200, DEPTH, 3))
    history[..., 1] += period * random.integers(0, 2, (200, 1))
    check(with_law(world, features, 1.0, np.array([0, period, 0])), units, history)


def test_the_largest_terms_come_first_and_no_number_is_rounding_dust(world):
    features = [Feature(1), Feature(2, 0, Shape.SIGN, 2.0, 2.0 * 0.3 / 0.9)]
    units = Scaling(centre=(0.0, 0.0, 0.1 + 0.2), spread=(1.0, 1000.0, 0.9 + 1e-15))
    world = with_law(world, features, 1.0)
    world.prior.bank.coefficients[0] = [0.7, 1, 0.5, 0.1, 0, 0, 0]
    equation, _ = written_equations(world, 0, NAMES, units)
    assert equation.text() == "Δx = 0.0005 y + 0.1 tanh(2.222 u) + 0.7"
