"""The recovery scores, as `evaluate` and `score` print them."""

from collections.abc import Mapping
from typing import Any

from whyworld.report.text import table

_RECOVERY_LINES = {
    "mcc": ("MCC", "{:.3f}"),
    "variables": ("variables", "{}"),
    "edges": ("edges", "{0[right]} right, {0[missed]} missed, {0[false]} false"),
    "graph_distance": ("graph distance", "{}"),
    "instant_edges": ("within a step", "{0[right]} right, {0[missed]} missed, {0[false]} false"),
    "action_edges": ("action edges", "{0[right]} right, {0[missed]} missed, {0[false]} false"),
    "targets": ("targets", "{0[right]} right, {0[missed]} missed, {0[false]} false"),
    "sparsity": ("edges on", "{0[on]} of {0[possible]}"),
    "rollout_error_50": ("rollout error, 50 steps", "{:.3g}"),
    "rollout_error_99": ("rollout error, 99 steps", "{:.3g}"),
    "mean_rollout_error_50": ("mean rollout error, 50 steps", "{:.3g}"),
    "mean_rollout_error_99": ("mean rollout error, 99 steps", "{:.3g}"),
}
_IDENTIFICATION_LINES = {
    "r2": ("R², diag / sep", "{0[diag]:.3f} / {0[sep]:.3f}"),
    "spearman": ("Spearman, diag / sep", "{0[diag]:.3f} / {0[sep]:.3f}"),
    "interaction_f1": ("interaction F1", "{:.3f}"),
    "triplet_error": ("triplet error", "{0[model]:.3f} (real frames: {0[floor]:.3f})"),
}


def recovery_lines(recovery: Mapping[str, Any], *, brief: bool) -> list[str]:
    """Return a table of the scores. If `brief`, BISCUIT's are left out where none applies."""
    reasons = recovery["not_applicable"]
    applies = not brief or _IDENTIFICATION_LINES.keys() - reasons.keys()
    shown = (_IDENTIFICATION_LINES if applies else {}) | _RECOVERY_LINES
    rows = [
        (label, f"not applicable: {reasons[key]}" if key in reasons else form.format(recovery[key]))
        for key, (label, form) in shown.items()
        if key in recovery
    ]
    return table(("against the truth", ""), rows)
