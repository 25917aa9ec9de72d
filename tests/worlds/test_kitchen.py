from collections import Counter
from itertools import islice, pairwise

import numpy as np
import pytest

import whyworld
from whyworld.core.errors import SettingError
from whyworld.worlds.kitchen import rules
from whyworld.worlds.kitchen.clicks import Visible
from whyworld.worlds.kitchen.frames import draw
from whyworld.worlds.kitchen.recording import KitchenSettings, independent_states, play, simulate
from whyworld.worlds.kitchen.rules import WAIT, Action
from whyworld.worlds.kitchen.state import (
    BURNERS,
    GROUPS,
    IN_MICROWAVE,
    IN_PAN,
    NAMES,
    VARIABLES,
    Egg,
    KitchenState,
    Plate,
)

SMALL = {"episodes": 2, "length": 50, "independent": 20, "triplets": 10}
IN_HAND = (0.42, 1.7, -1.0)


@pytest.fixture(scope="module")
def steps():
    random = np.random.default_rng(0)
    episodes = [list(islice(play(random), 100)) for _ in range(10)]
    return [(*now, then.state) for episode in episodes for now, then in pairwise(episode)]


def test_a_recording_carries_its_truth_through_a_file(tmp_path):
    whyworld.simulate("kitchen", settings=SMALL, output=tmp_path / "kitchen.npz")
    data = whyworld.read(tmp_path / "kitchen.npz")
    truth, episode = data.truth, data.episodes[0].truth
    assert truth["independent_observations"].shape == (20, 64, 64, 3)
    assert truth["independent_variables"].shape == (20, 18)
    assert len(truth["group_names"]) == len(set(truth["groups"])) == 10
    assert list(truth["kinds"]).count("continuous") == 6
    assert truth["group_names"][truth["groups"][list(truth["names"]).index("egg_x")]] == "egg"
    changed, touched = np.diff(episode["variables"], axis=0) != 0, episode["interactions"][:49]
    assert changed.any() and touched[changed].all() and not touched.all(axis=1).any()
    first, second, mixed = truth["triplet_variables"].swapaxes(0, 1)
    mask = truth["triplet_mask"]
    assert (mixed == np.where(mask, second, first)).all()
    assert (mask == mask[:, GROUPS.searchsorted(GROUPS)]).all()
    assert mask.any(axis=1).all() and not mask.all(axis=1).any()


def test_a_seed_gives_the_same_episodes_at_every_size():
    small, large = (
        simulate(KitchenSettings(size=size, episodes=1, independent=0, triplets=0), 3)
        for size in (32, 64)
    )
    assert (small["actions"] == large["actions"]).all()
    halved = large["observations"].reshape(1, 100, 32, 2, 32, 2, 3).mean(axis=(3, 5))
    assert np.abs(halved - small["observations"]).mean() < 1


def test_a_click_lies_on_its_thing_in_the_earlier_frame(steps):
    for state, action, (x, y), _ in steps[:150]:
        visible, pixel = Visible(state), (int((1 - y) * 128), int((1 + x) * 128))
        if action == WAIT:
            assert not any(visible.mask(thing, 256)[pixel] for thing in VARIABLES)
        else:
            assert visible.mask(action.thing, 256)[pixel]


def test_the_microwave_is_shared_between_switch_and_door():
    shut, opened = Visible(KitchenState()), Visible(KitchenState(microwave_door=True))
    switch, door = (shut.mask(f"microwave_{part}", 256) for part in ("power", "door"))
    assert door.sum() == pytest.approx(4 * switch.sum(), rel=0.01)
    assert door.nonzero()[1].max() <= switch.nonzero()[1].min()
    assert opened.mask("microwave_door", 256).nonzero()[1].max() < 128


def test_episodes_keep_the_rules(steps):
    verbs = Counter(action.verb for _, action, _, _ in steps)
    assert len(verbs) == 7
    assert verbs["wait"] / len(steps) == pytest.approx(3 / 15, abs=0.05)
    for before, action, _, after in steps:
        assert not (after.microwave_door and after.microwave_power)
        assert not (after.egg.held and after.plate.held)
        assert after.egg.broken == (before.egg.broken or action.verb == "put_in_pan")
        assert not after.egg.broken or (after.steps > 40 and after.egg.position == IN_PAN)
        heated = after.egg.broken and after.burner_front_left > 0
        assert after.egg.cooked == (before.egg.cooked or heated)
        if action.verb == "put_on_counter":
            assert np.abs(np.subtract(after.egg.position, after.plate.position)).max() >= 0.22


def test_the_pan_is_on_offer_from_the_fortieth_step():
    def weights(steps):
        offers = rules.allowed(KitchenState(egg=Egg(IN_HAND, held=True), steps=steps), VARIABLES)
        return {act.verb: offers[act] for act in offers if act.thing in ("egg", "plate")}

    assert weights(39) == {"shift": 2, "put_on_counter": 3}
    assert weights(40) == {"shift": 2, "put_on_counter": 1, "put_in_pan": 5}


def test_the_knob_that_cooks_the_egg_touches_it():
    raw, click = KitchenState(egg=Egg(IN_PAN, broken=True)), Action("flip", "burner_front_left")
    cooked = rules.step(raw, click, np.random.default_rng(0))
    assert rules.touched(raw, click, cooked) == {"burner_front_left", "egg"}


def test_a_plate_shut_in_the_microwave_cannot_be_seen_or_chosen():
    for is_open in (False, True):
        state = KitchenState(plate=Plate(IN_MICROWAVE), microwave_door=is_open)
        assert (Action("pick_up", "plate") in rules.allowed(state, Visible(state))) == is_open


@pytest.mark.parametrize("burner", BURNERS)
def test_a_knob_turns_at_once_and_its_flame_grows(burner):
    state, random = KitchenState(), np.random.default_rng(0)
    frames, knob = [draw(state)], Visible(state).mask(burner, 64)
    for action in (Action("flip", burner), *[WAIT] * 4):
        state = rules.step(state, action, random)
        frames.append(draw(state))
    changed = np.abs(np.diff(np.array(frames, int), axis=0)).max(axis=-1) > 10
    assert changed[:, knob].any(axis=1).tolist() == [True, False, False, False, False]
    assert changed[:, :56].any(axis=(1, 2)).tolist() == [True, True, True, True, False]


def test_the_egg_shows_a_move_of_a_fraction_of_a_pixel():
    here, there = (draw(KitchenState(egg=Egg((0.7, 0.98, z)))) for z in (-0.75, -0.752))
    assert 0 < (here != there).any(axis=-1).sum() < 50


def test_independent_frames_hold_what_episodes_never_do():
    states = independent_states(400, 100, np.random.default_rng(0))
    values = dict(zip(NAMES, np.array([state.scalars() for state in states]).T, strict=True))
    for one, other in (("microwave_on", "microwave_open"), ("egg_held", "plate_held")):
        assert abs(np.corrcoef(values[one], values[other])[0, 1]) < 0.15
        assert (values[one] * values[other]).any()


@pytest.mark.parametrize("settings", [{"episodes": 10**6}, {"size": 512}])
def test_too_much_is_refused(settings):
    with pytest.raises(SettingError, match="Ask for fewer"):
        whyworld.simulate("kitchen", settings=settings)
