"""Finding the thresholds at which a label gives way to another.

An equation is fitted to typical steps, and in those a label stays. So it never switches.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.core.kinds import Labelled, shortest
from whyworld.core.knowledge import Knowledge
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.transitions import Transitions, transitions
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.priors.switching import Rules
from whyworld.models.priors.tabulation import Tabulation

_ROWS = 24_000
_FOLDS = 5
_MOST_LEAVES = 8
_FEWEST_ROWS = 3
_LEAST_SHARE_OF_SWITCHES = 0.1
_FEWEST_MISTAKES = 8
_MOST_MISTAKES_LEFT = 0.75


class _Leaf(NamedTuple):
    bounds: Float[np.ndarray, "2 source"]
    before: int
    after: int


def with_rules(
    prior: SparsePrior,
    series: Sequence[Series],
    columns: Sequence[Labelled],
    knowledge: Knowledge,
    *,
    clock: int,
) -> SparsePrior:
    """Return the prior with decision trees for the labels where they beat the equations.

    The two are compared on unseen blocks of time.
    """
    if not columns:
        return prior
    steps = transitions(series, clock, max(prior.depth, 2), _ROWS)
    now, rules = shortest(steps.history[:, 0], prior.angles()), []
    edges, confidence, delays = map(np.array, (prior.edges, prior.confidence, prior.delays))
    folds = np.arange(len(now)) * _FOLDS // max(len(now), 1)
    for column in columns:
        parts = list(column.parts)
        before, after = column.label(now[:, parts]), column.label(steps.outcomes[:, parts])
        mistakes = np.sum(column.label(_expected(prior, steps, parts)) != after)
        if mistakes < _FEWEST_MISTAKES:
            continue
        allowed = np.count_nonzero(knowledge.forbidden[parts], axis=0) == 0
        allowed[parts] = False
        rows = now * allowed, before, after
        tried = [[*_leaves(*(part[folds != fold] for part in rows))] for fold in range(_FOLDS)]
        left = sum(
            _mistakes(leaves, *(part[folds == fold] for part in rows))
            for fold, leaves in enumerate(tried)
        )
        if left > _MOST_MISTAKES_LEFT * mistakes:
            continue
        leaves = [*_leaves(*rows)]
        rules += [_rule(leaf, column, prior.latents) for leaf in leaves]
        given = knowledge.required[parts] | np.eye(len(allowed), dtype=bool)[parts]
        edges[parts], delays[parts] = _read(leaves) | given, 0
        confidence[parts] = np.maximum(np.mean([*map(_read, tried)], axis=0), given) * edges[parts]
    if not rules:
        return prior
    return replace(
        prior,
        rules=Rules(*(np.array(part) for part in zip(*rules, strict=True))),
        edges=edges,
        confidence=confidence,
        delays=delays,
    )


def _expected(
    prior: SparsePrior, steps: Transitions, parts: list[int]
) -> Float[np.ndarray, "row part"]:
    """Return the next values of these parts, by the reference's equations."""
    laws = Tabulation(prior.bank, np.asarray(prior.owners)[0, parts])
    return laws.means(laws.table(steps.history)).T


def _leaves(
    now: Float[np.ndarray, "row source"],
    before: Int[np.ndarray, " row"],
    after: Int[np.ndarray, " row"],
) -> Iterator[_Leaf]:
    """Yield the leaves of a small decision tree for each label."""
    # It takes a second to import, and most tables have no labels.
    from sklearn.tree import DecisionTreeClassifier

    for label in np.unique(before).tolist():
        rows = before == label
        tree = DecisionTreeClassifier(
            max_leaf_nodes=_MOST_LEAVES,
            min_samples_leaf=_FEWEST_ROWS,
            ccp_alpha=_LEAST_SHARE_OF_SWITCHES * np.mean(after[rows] != label),
            random_state=0,
        ).fit(now[rows], after[rows])
        everywhere = np.full((2, now.shape[1]), [[-np.inf], [np.inf]])
        for bounds, place in _boxes(tree.tree_, 0, everywhere):
            yield _Leaf(bounds, label, int(tree.classes_[place]))


def _boxes(
    tree: Any, node: int, bounds: Float[np.ndarray, "2 source"]
) -> list[tuple[Float[np.ndarray, "2 source"], int]]:
    """Return the boxes below a node, each with its likeliest class, without idle splits."""
    if tree.children_left[node] < 0:
        return [(bounds, int(tree.value[node].argmax()))]
    below, above = bounds.copy(), bounds.copy()
    below[1, tree.feature[node]] = above[0, tree.feature[node]] = tree.threshold[node]
    boxes = _boxes(tree, tree.children_left[node], below)
    boxes += _boxes(tree, tree.children_right[node], above)
    return boxes if len({place for _, place in boxes}) > 1 else [(bounds, boxes[0][1])]


def _mistakes(
    leaves: Sequence[_Leaf],
    now: Float[np.ndarray, "row source"],
    before: Int[np.ndarray, " row"],
    after: Int[np.ndarray, " row"],
) -> int:
    expected = before.copy()
    for leaf in leaves:
        inside = ((leaf.bounds[0] < now) & (now <= leaf.bounds[1])).all(axis=1)
        expected[inside & (before == leaf.before)] = leaf.after
    return int(np.sum(expected != after))


def _read(leaves: Sequence[_Leaf]) -> Bool[np.ndarray, " source"]:
    return np.count_nonzero(np.isfinite([leaf.bounds for leaf in leaves]), axis=(0, 1)) > 0


def _rule(leaf: _Leaf, column: Labelled, latents: int) -> tuple[np.ndarray, ...]:
    bounds, outcomes, parts = leaf.bounds.copy(), np.zeros(latents), np.array(column.parts)
    middle = (column.levels.min(axis=0) + column.levels.max(axis=0)) / 2
    is_high = column.levels[leaf.before] > middle
    bounds[np.where(is_high, 0, 1), parts] = middle
    outcomes[parts] = column.levels[leaf.after]
    return bounds, np.isin(np.arange(latents), parts), outcomes
