"""Signs in a fitted model that the data did not pin its variables down."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from whyworld.api.fitting.targets import (
    target_warnings,
)
from whyworld.api.fitting.timeless import sample_warnings
from whyworld.core.settings import Variables
from whyworld.data.split import subsample
from whyworld.data.trajectories import Trajectories
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.shortcuts import Shortcuts
from whyworld.methods.auto.discovery.transitions import transitions
from whyworld.methods.biscuit.groups import groups
from whyworld.models.inference import encode, touch_chances
from whyworld.models.world_model import WorldModel
from whyworld.report.text import counted, listing

_TOUCHES_TO_CHECK = 30_000
_STEPS_TO_CHECK = 24_000
_RAREST_PATTERN = 0.002


def structure_warnings(
    world: WorldModel,
    data: Trajectories,
    series: Sequence[Series],
    names: Sequence[str],
    owners: np.ndarray,
    variables: Variables,
) -> tuple[str, ...]:
    """Return warnings of variables, targets or edges that the data cannot identify."""
    found = _touch_warnings(world, series, names, owners) + _target_warnings(world, data)
    found += _mixture_warnings(world, series, names) if variables == "latent" else ()
    return found + _feedback_warnings(world, series, data.schema.actions)


def _feedback_warnings(
    world: WorldModel, series: Sequence[Series], actions: Sequence[str]
) -> tuple[str, ...]:
    if not actions or world.prior.structure().targets is not None:
        return ()
    encoded = encode(world, subsample(series, _STEPS_TO_CHECK))
    steps = transitions(encoded, world.clock, 2, _STEPS_TO_CHECK)
    environments = max(episode.environment for episode in series) + 1
    return tuple(
        f"The state all but determines the action {actions[source - world.prior.latents]}, as "
        "under feedback. Its effect cannot be told from the state's, so its edges are doubtful. "
        "Recordings with some noise added to it would settle them."
        for source in (Shortcuts.find(steps, environments).fed_back if len(steps) else ())
    )


def _touch_warnings(
    world: WorldModel, series: Sequence[Series], names: Sequence[str], owners: np.ndarray
) -> tuple[str, ...]:
    if world.prior.structure().interactions is None:
        return ()
    from whyworld.training.pairs import Pairs

    pairs = Pairs.of(encode(world, subsample(series, _TOUCHES_TO_CHECK)), _TOUCHES_TO_CHECK)
    touched = touch_chances(world, pairs.before, pairs.action) > 0.5
    firsts = np.unique(owners, return_index=True)[1]
    return interaction_warnings(touched[:, firsts], [names[int(first)] for first in firsts])


def interaction_warnings(
    touched: Bool[np.ndarray, "step variable"], names: Sequence[str]
) -> tuple[str, ...]:
    """Return a warning for each of BISCUIT's conditions that these interactions break."""
    found = []
    if never := [names[index] for index in np.flatnonzero(~touched.any(axis=0)).tolist()]:
        found.append(
            f"No action was seen to touch {listing(never)}, so "
            f"{'each may be a mixture' if len(never) > 1 else 'it may be a mixture'} of the real "
            "variables. Record actions that touch more."
        )
    for group in groups(touched):
        if len(group) > 1:
            found.append(
                f"{listing(names[index] for index in group)} are nearly always touched together, "
                "so they may be mixtures of each other. Read them as one variable, or record "
                "actions that touch them apart."
            )
    counts = np.unique(touched, axis=0, return_counts=True)[1]
    patterns, needed = (
        int(np.sum(counts > _RAREST_PATTERN * len(touched))),
        len(names).bit_length() + 1,
    )
    if patterns < needed:
        found.append(
            f"The actions show {counted(patterns, 'pattern')} of touches, and telling "
            f"{counted(len(names), 'variable')} apart takes {needed}. Record more varied actions."
        )
    return tuple(found)


def _mixture_warnings(
    world: WorldModel, series: Sequence[Series], names: Sequence[str]
) -> tuple[str, ...]:
    prior = world.prior.structure().targets
    if prior is None or prior.timeless:
        return ()
    from whyworld.methods.citris.entanglement import MIXED, entanglement
    from whyworld.training.pairs import Pairs

    reference = subsample([one for one in series if not one.environment], _STEPS_TO_CHECK)
    shares = entanglement(prior, Pairs.of(encode(world, reference), _STEPS_TO_CHECK)).sum(axis=1)
    if not (mixed := [names[at] for at in np.flatnonzero(shares > MIXED).tolist()]):
        return ()
    return (
        f"The fit did not identify {listing(mixed)}. A target should cut a variable off from the "
        f"others, but they still explain up to {shares.max():.0%} of its noise. So it is a mixture "
        "of the real variables, and its edges are unreliable. Try another --seed.",
    )


def _target_warnings(world: WorldModel, data: Trajectories) -> tuple[str, ...]:
    if (prior := world.prior.structure().targets) is None:
        return ()
    if prior.timeless:
        edges, changes = np.asarray(prior.same_step) > 0, np.asarray(prior.changes) > 0.5
        return tuple(sample_warnings(data, edges, changes))
    return tuple(target_warnings(prior, data.schema.actions))
