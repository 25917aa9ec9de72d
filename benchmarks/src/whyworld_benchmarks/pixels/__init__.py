"""VCD's experiment on images, harder pictures, and video that we did not draw."""

from dataclasses import replace
from functools import partial

from pydantic import Field

from whyworld import catalogue
from whyworld_benchmarks.pixels.particles import averaged, particles, variants
from whyworld_benchmarks.pixels.pendulum import pendulum
from whyworld_benchmarks.suite import SuiteSettings, chosen_parts, split_settings, tabulate
from whyworld_benchmarks.table import Plan, Table

_PUBLISHED = {
    "particles: MCC": "0.908",
    "particles: edges missed": "4",
    "particles: edges false": "13",
    "particles: targets missed": "0",
    "particles: targets false": "17",
}


class PixelsSettings(SuiteSettings):
    episodes: int = Field(default=200, ge=4, description="of the particles, per environment")
    size: int = Field(default=128, ge=16, description="pixels a side, in the part particles")
    adapting: bool = Field(default=True, description="whether the part particles measures it")


def pixels(plan: Plan) -> Table:
    own, settings = split_settings(plan, PixelsSettings)
    plan.refuse_a_path()
    methods = plan.methods or (catalogue.DEFAULT_METHOD, "rssm")
    for method in methods:
        catalogue.method(method)
    parts = {
        "particles": partial(particles, methods, own.episodes, own.size, own.adapting),
        "mean actions": partial(averaged, own.episodes),
        "variants": partial(variants, own.episodes),
        "pendulum": pendulum,
    }
    chosen = {name: parts[name] for name in chosen_parts(own, parts)}
    table = tabulate("Video (the particles are a re-creation)", plan, own, settings, chosen)
    published = {"published VCD": _PUBLISHED, "published RSSM": {"particles: MCC": "0.715"}}
    return replace(table, published=published if "particles" in chosen else {})
