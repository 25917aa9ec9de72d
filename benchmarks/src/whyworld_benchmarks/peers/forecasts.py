"""PySINDy's forecasts, scored as `evaluate` scores ours."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whyworld.analysis.scores.forecasts import column_errors, spreads
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.peers.outside import Outside
from whyworld_benchmarks.peers.rows import spread_evenly, values_of
from whyworld_benchmarks.runs import episodes_of

SINDY = "PySINDy"
_STARTS = 2048
_TUNING_STARTS = 256


def sindy_errors(
    training: Sequence[Trajectories],
    held_out: Sequence[Trajectories],
    horizons: Sequence[int],
    angles: Sequence[str],
    outside: Outside,
) -> list[float] | None:
    """The RMSE at each horizon, in standard deviations, averaged over the columns."""
    schema = training[0].schema
    count = len(schema.observations)
    known, unseen = ([values_of(one) for one in episodes_of(runs)] for runs in (training, held_out))
    cases = _windows(unseen, max(horizons) + 1, _STARTS)
    question = {
        "rows": np.concatenate(known),
        "lengths": [len(one) for one in known],
        "angles": np.isin(schema.observations, angles),
        "step": schema.step or 1.0,
        "tuning": _windows(known[-1:], max(horizons) + 1, _TUNING_STARTS),
        "starts": cases[:, 0, :count],
        "actions": cases[:, :-1, count:],
    }
    if (answer := outside.call(SINDY, question)) is None:
        return None
    spread = spreads(np.concatenate(unseen)[:, :count])
    errors = (column_errors(answer["forecasts"][:, h - 1], cases[:, h, :count]) for h in horizons)
    return [float(np.nanmean(error / spread)) for error in errors]


def _windows(
    episodes: Sequence[Float[np.ndarray, "_ column"]], length: int, most: int
) -> Float[np.ndarray, "window length column"]:
    places = [(one, start) for one in episodes for start in range(len(one) - length + 1)]
    chosen = (places[index] for index in spread_evenly(len(places), most))
    return np.stack([one[start : start + length] for one, start in chosen])
