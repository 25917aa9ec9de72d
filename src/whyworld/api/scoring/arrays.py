"""The recovery scores of `evaluate`, on arrays from any other model. It needs no JAX."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from whyworld.analysis.independent import (
    MOST_FRAMES,
    independent_variables,
    true_groups,
    true_scalars,
    true_touches,
)
from whyworld.analysis.recovery import Recovery
from whyworld.analysis.scores.disentanglement import (
    Disentanglement,
    disentanglement,
    interaction_f1,
)
from whyworld.analysis.truth import measured
from whyworld.api.recordings import Data, read_with_notes
from whyworld.api.scoring.submission import Submission
from whyworld.core.errors import DataError
from whyworld.report.recovery_text import recovery_lines
from whyworld.report.text import lines


@dataclass(frozen=True, repr=False)
class Scores:
    """Scores say how much of the truth another model's arrays recovered."""

    recovery: dict[str, Any]
    """As `evaluate`'s, without the scores that need a model to run."""

    def to_dict(self) -> dict[str, Any]:
        """Return the scores as plain values that JSON can hold."""
        return dict(vars(self))

    def __str__(self) -> str:
        return lines(*recovery_lines(self.recovery, brief=False))

    __repr__ = __str__


def score(found: Any, data: Data, **options: Any) -> Scores:
    """Score what any model `found` in `data`, which holds the truth. `options` are `read`'s.

    `found` is an .npz file, or a dict of arrays or tensors, with any of:

    - `variables` (episodes, T, d), the latents of every frame;
    - `independent_variables` (N, d), those of the data's `true_independent_observations`;
    - `interactions` (episodes, T - 1, d), whether each step touches each latent;
    - `edges` (d, d) or (d, d + actions), indexed [effect, cause];
    - `targets` (environments, d), whether a latent's mechanism differs from the reference's. Its
      rows follow `environments` if that is given, and else the data's `true_environments`.
    """
    data = read_with_notes(data, options)
    if not data.truth and not data.episodes[0].truth:
        raise DataError(
            "The data holds no ground truth to score against. Give recordings with arrays named "
            "true_variables and the like, such as `whyworld simulate` writes."
        )
    given = Submission(found, data)

    @cache
    def probed() -> Disentanglement:
        true = independent_variables(data)[:MOST_FRAMES].astype(float)
        learned, groups = given["independent_variables"], true_groups(data, true.shape[1])
        return disentanglement(true, learned[:MOST_FRAMES], true_scalars(data, true), groups)

    recovery = Recovery(
        data,
        lambda: given["variables"],
        lambda: given["edges"],
        lambda: given["targets"],
        given.environments,
    )
    identification = {
        "r2": lambda: probed().r2._asdict(),
        "spearman": lambda: probed().spearman._asdict(),
        "interaction_f1": lambda: interaction_f1(true_touches(data), given["interactions"]),
    }
    return Scores(measured({**recovery.measures, **identification}))
