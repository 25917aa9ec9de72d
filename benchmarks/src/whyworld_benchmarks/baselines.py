"""BISCUIT's Figure 6: its three baselines and its own prior, on the codes of one autoencoder."""

from functools import partial

from pydantic import Field

from whyworld.core.settings import Settings
from whyworld_benchmarks.comparison import Part, compare
from whyworld_benchmarks.table import Plan, Table
from whyworld_benchmarks.voronoi import on_voronoi

_METHODS = ("ivae", "leap", "dms", "biscuit-nf")
_SYSTEMS = ((6, "random"), (9, "random"), (6, "minimal"), (9, "minimal"))
# R² diag and sep on each system, read off the figure's bars.
_PUBLISHED = {
    "iVAE": (("0.48", "0.23"), ("0.38", "0.23"), ("0.47", "0.25"), ("0.37", "0.22")),
    "LEAP": (("0.62", "0.36"), ("0.65", "0.35"), ("0.59", "0.31"), ("0.60", "0.30")),
    "DMS": (("0.63", "0.31"), ("0.67", "0.31"), ("0.62", "0.26"), ("0.62", "0.26")),
    "BISCUIT": (("0.989", "0.019"), ("0.985", "0.018"), ("0.989", "0.017"), ("0.984", "0.005")),
}


class _OwnSettings(Settings):
    episodes: int | None = Field(default=None, ge=2, description="to fit on; else by the effort")


def baselines(plan: Plan) -> Table:
    plan.refuse_a_path()
    taken = _OwnSettings.model_fields
    own = _OwnSettings.parse({n: value for n, value in plan.settings.items() if n in taken})
    parts = {}
    for place, (count, pattern) in enumerate(_SYSTEMS):
        world = {"variables": count, "interactions": pattern}
        measure = partial(on_voronoi, episodes=own.episodes, world=world, settings={})
        published = {
            f"published {name}": {"R² diag": figures[place][0], "R² sep": figures[place][1]}
            for name, figures in _PUBLISHED.items()
        }
        parts[f"K={count}, {pattern}"] = Part(measure, _METHODS, published)
    return compare("BISCUIT's baselines on Voronoi (a re-creation)", plan, parts, taken=taken)
