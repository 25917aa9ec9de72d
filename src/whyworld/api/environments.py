"""Which of a model's environments each episode is taken to be in."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from whyworld.api.fitted import Fitted
from whyworld.data.long.stretches import PIECE_FRAMES, Piece, gathered, pieces_of, taken
from whyworld.data.recording import DEFAULT_ENVIRONMENT
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.diagnosis.likeness import costs
from whyworld.formats.names import environment_of
from whyworld.report.text import listing, tell

# Nats by which the data must favour another environment than the latest. A model that fits badly
# overstates its odds, so this is Kass and Raftery's "very strong", 150 to 1.
_CLEAR = 5.0
# Of a long episode, one piece in so many is compared.
_SAMPLED = 16


def environments_of(
    fitted: Fitted, seen: Trajectories, chosen: str | None, context: int | None = None
) -> list[str]:
    """Return each episode's environment: `chosen`, else its label, else the likeliest.

    That is judged on its first `context` frames.

    Where those do not tell, it is the last adapted, or else the reference.
    """
    schema = fitted.manifest.data
    if chosen is not None:
        return [schema.environments[schema.environment_index(chosen)]] * len(seen)
    labels = [_label(fitted, seen, episode) for episode in seen.episodes]
    if None not in labels:
        return [label or "" for label in labels]
    if context is not None:
        seen = taken(
            seen,
            (Piece(at, 0, min(context, len(episode))) for at, episode in enumerate(seen.episodes)),
        )
    misfit = misfits(fitted, seen)
    latest = schema.environment_index((schema.reference, *fitted.manifest.adapted)[-1])
    misfit[:, latest] -= _CLEAR
    return [
        label or schema.environments[costs_here.argmin()]
        for label, costs_here in zip(labels, misfit, strict=True)
    ]


def forecast_environments(
    fitted: Fitted, seen: Trajectories, chosen: str | None, context: int | None = None
) -> list[str]:
    """Return `environments_of` the episodes, and tell the user."""
    names = environments_of(fitted, seen, chosen, context)
    tell(f"Forecasting as: {listing(dict.fromkeys(names))}")
    return names


def misfits(fitted: Fitted, seen: Trajectories) -> Float[np.ndarray, "episode environment"]:
    """Return the negative log likelihood of each episode in each environment, up to a constant."""
    result = np.zeros((len(seen), len(fitted.manifest.data.environments)))
    if result.shape[1] > 1:
        pieces = pieces_of(seen, _SAMPLED * PIECE_FRAMES)
        firsts = (
            piece._replace(stop=min(piece.stop, piece.start + PIECE_FRAMES)) for piece in pieces
        )
        for few in gathered(firsts, _SAMPLED * PIECE_FRAMES):
            series = fitted.series(taken(seen, few))
            series = [
                episode._replace(actions=np.nan_to_num(episode.actions)) for episode in series
            ]
            np.add.at(
                result,
                [piece.episode for piece in few],
                costs(fitted.world, series, result.shape[1]),
            )
    return result


def _label(fitted: Fitted, data: Trajectories, episode: Episode) -> str | None:
    """Return the episode's environment, if the user gave it that name and the model knows it.

    A folder's name is a label only among the several that the model was fitted on.
    """
    manifest, name = fitted.manifest, episode.environment
    if name not in manifest.data.environments:
        return None
    fitted_on = [known for known in manifest.data.environments if known not in manifest.adapted]
    is_sorted = len(fitted_on) > 1 and name in fitted_on
    unlabelled = environment_of(Path(episode.file)), DEFAULT_ENVIRONMENT
    is_given = episode.is_labelled or name not in unlabelled
    return name if is_sorted or is_given or data.schema.environment_column else None
