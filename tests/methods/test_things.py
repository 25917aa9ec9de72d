"""A video of a panel: two lamps that clicks switch, and a puck that a click throws elsewhere."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from whyworld_benchmarks.interactions.kitchen import _is_right

import whyworld
from whyworld.data.windows import Series
from whyworld.methods.auto.things.components import FeatureTransitions, Thing
from whyworld.methods.auto.things.parts import clearest_jumps, regroup
from whyworld.methods.auto.things.screening import has_still_things
from whyworld.methods.auto.things.slow_features import slow_feature_analysis
from whyworld.models.codecs.images.things.features import ColourFeatures
from whyworld.stats.segmentation import otsu_threshold
from whyworld.training.pairs import Pairs

LAMPS = [(-0.5, 0.5), (0.5, 0.5)]
TRACK = (0.0, -0.5)


def drawn(big, tiny, puck):
    frame = np.full((16, 16, 3), 90.0)
    frame[1:7, 1:7] += big * np.array([150, 130, -60])
    frame[3:5, 11:13] += tiny * np.array([-60, 20, 150])
    cover = np.clip(2 - np.abs(np.arange(16) - 2.5 - 10 * puck), 0, 1)
    frame[10:14] += cover[:, None] * np.array([-50, 140, -40])
    return frame.astype(np.uint8)


def panel(seed, episodes=40, length=100):
    """The tiny lamp is switched only while the big one is off, so both are never seen lit."""
    random = np.random.default_rng(seed)
    clicks = random.uniform(-1, 1, (episodes, length - 1, 2))
    states = np.zeros((episodes, length, 3))
    states[:, 0, 2] = random.random(episodes)
    for time, (x, y) in enumerate(clicks.transpose(1, 2, 0)):
        big, tiny, puck = states[:, time].T
        hit = [(abs(x - at) < 0.35) & (abs(y - up) < 0.35) for at, up in (*LAMPS, TRACK)]
        states[:, time + 1] = np.transpose(
            [
                np.where(hit[0] & (tiny == 0), 1 - big, big),
                np.where(hit[1] & (big == 0), 1 - tiny, tiny),
                np.where(hit[2], random.random(episodes), puck),
            ]
        )
    frames = np.array([[drawn(*state) for state in episode] for episode in states])
    return {"observations": frames, "actions": clicks}, states


@pytest.fixture(scope="module")
def model():
    return whyworld.fit(panel(0)[0], settings={"steps": 900, "octaves": 0}, progress=False)


def near(frame, *state):
    """The lamps all but exactly, and the puck to less than a pixel."""
    errors = np.abs(frame.astype(int) - drawn(*state))
    return errors[:9].max() < 10 and errors[9:].max() < 110


def touched_by(model, frame, click):
    return [n for n, p in zip(model.variables, model.touches(frame, click), strict=True) if p > 0.5]


def test_each_thing_is_found_whatever_its_size(model):
    arrays, states = panel(1, episodes=10)
    found = np.concatenate(model.encode(arrays).variables)
    assert {name.partition("_")[0] for name in model.variables} == {"thing1", "thing2", "thing3"}
    for true, click in zip(states.reshape(-1, 3).T, (*LAMPS, TRACK), strict=True):
        own = np.isin(model.variables, touched_by(model, drawn(0, 0, 0.5), click))
        design = np.column_stack([found[:, own], np.ones(len(found))])
        assert np.linalg.lstsq(design, true)[1][0] < 0.2 * true.var() * len(true)
        if click in LAMPS:
            assert len(np.unique(found[:, own])) == 2
    assert not model.warnings
    # The lamps lock each other, and the puck has nothing to do with them.
    edges = {(e["from"].partition("_")[0], e["to"].partition("_")[0]) for e in model.graph().edges}
    lamps = [touched_by(model, drawn(0, 0, 0.5), click)[0] for click in LAMPS]
    between = {(a, b) for a, b in edges if a != b and a.startswith("thing")}
    assert between == {tuple(lamps), tuple(lamps[::-1])}


def test_a_click_changes_its_thing_alone_and_only_when_it_is_free(model):
    assert near(model.next_frame(drawn(0, 0, 0.3), LAMPS[0]), 1, 0, 0.3)
    assert near(model.next_frame(drawn(0, 0, 0.3), LAMPS[1]), 0, 1, 0.3)
    assert near(model.next_frame(drawn(1, 0, 0.3), LAMPS[1]), 1, 0, 0.3)
    assert near(model.next_frame(drawn(0, 1, 0.8), (0.9, -0.9)), 0, 1, 0.8)


def test_a_triplet_shows_what_was_never_recorded(model):
    tiny = touched_by(model, drawn(0, 0, 0.5), LAMPS[1])
    assert near(model.mix(drawn(1, 0, 0.2), drawn(0, 1, 0.9), tiny), 1, 1, 0.2)
    moves = model.sensitivity(drawn(0, 0, 0.5))[model.variables.index(tiny[0])]
    assert moves[3:5, 11:13].min() > 10 * np.delete(moves, [3, 4], axis=0).max()


def test_the_model_is_saved_whole_and_serves_the_other_verbs(model, tmp_path):
    model.save(tmp_path / "panel.safetensors")
    again, (arrays, _) = whyworld.load(tmp_path / "panel.safetensors"), panel(2, episodes=3)
    np.testing.assert_array_equal(
        again.predict(arrays, horizon=3).observations, model.predict(arrays, horizon=3).observations
    )
    assert again.diagnose(arrays).verdict == "unchanged"
    same = again.adapt(panel(3, episodes=10)[0], name="same", progress=False)
    assert not same.graph().changes["same"]


def test_things_are_refused_where_actions_touch_nothing():
    arrays = panel(0, episodes=2)[0]
    with pytest.raises(whyworld.SettingError, match="there are no actions"):
        whyworld.fit({"observations": arrays["observations"]}, settings={"lens": "things"})
    with pytest.raises(whyworld.SettingError, match="under 400 steps"):
        whyworld.fit(arrays, settings={"lens": "things"})


def test_the_quick_look_tells_jumps_from_restless_tiles():
    def episodes(frames):
        return [Series(one, np.zeros((len(one), 2)), 0) for one in frames]

    small = {"episodes": 2, "length": 500, "independent": 0, "triplets": 0}
    tiles = whyworld.simulate("voronoi", seed=0, settings=small).episodes
    assert has_still_things(episodes(panel(0, episodes=10)[0]["observations"]), 0)
    assert not has_still_things(episodes(one.observations for one in tiles), 0)


def test_a_direction_that_never_varies_is_scaled_without_a_nan():
    states = np.random.default_rng(0).normal(size=(500, 3)) @ np.arange(36).reshape(3, 12) ** 0.5
    pairs, none = Pairs(*np.float32([states, states, states])), np.zeros((12, 12))
    steps = FeatureTransitions(pairs, none, none, none)
    variances, directions = np.linalg.eigh(steps.spread)
    assert variances[0] < -1e-12 and np.isfinite(steps.of_unit_spread(directions)).all()


def roaming(seed, count=6000):
    """Three things of three coordinates each, and which of them moves in each step, if any."""
    random = np.random.default_rng(seed)
    mover = random.integers(4, size=count)
    last = np.maximum.accumulate(np.arange(count)[:, None] * (mover[:, None] == range(3)))
    places = random.normal(size=(count, 3, 3))[last, range(3)].reshape(count, 9)
    states = np.float32(places @ np.linalg.qr(random.normal(size=(9, 9)))[0])
    pairs = Pairs(states[:-1], states[1:], states[1:, :0])
    return FeatureTransitions(pairs, 0.01 * np.eye(9), np.zeros((9, 9)), np.eye(9)), mover[1:]


def test_the_clearest_jumps_of_a_thing_hold_none_of_another_that_it_had_claimed():
    steps, mover = roaming(0)
    claimed = (mover == 0) | ((mover == 1) & (np.arange(len(mover)) % 3 == 0))
    things = [Thing(flags, flags) for flags in (claimed, mover == 1, mover == 2)]
    for thing, flags in enumerate(clearest_jumps(things, steps)):
        assert set(mover[flags]) == {thing} and flags.sum() > 500


@pytest.mark.parametrize("seed", range(3))
def test_two_things_that_were_found_as_one_are_parted_and_one_that_roams_is_kept_whole(seed):
    steps, mover = roaming(seed)
    found = regroup([Thing(flags, flags) for flags in (mover < 2, mover == 2)], steps)
    owners = [np.bincount(mover[thing.sure], minlength=4) / thing.sure.sum() for thing in found]
    assert sorted(np.argmax(owners, axis=1)) == [0, 1, 2] and np.max(owners, axis=1).min() > 0.98


def test_one_state_along_a_curve_is_kept_whole_though_its_jumps_go_separate_ways():
    random = np.random.default_rng(0)
    touched = random.random(6000) < 0.3
    level = random.random(6000)[np.maximum.accumulate(np.arange(6000) * touched)]
    ends = np.maximum(np.column_stack([level - 0.85, 0.15 - level]), 0)
    states = np.float32(ends / ends.std(axis=0) + 0.3 * random.normal(size=ends.shape))
    pairs = Pairs(states[:-1], states[1:], states[1:, :0])
    steps = FeatureTransitions(pairs, 0.01 * np.eye(2), np.zeros((2, 2)), np.eye(2))
    clear = touched[1:] & (np.abs(steps.changes).max(axis=1) > 1)
    assert len(regroup([Thing(clear, touched[1:])], steps)) == 1


def test_channels_that_are_usually_blank_are_overlays_wherever_they_stand():
    frames = (
        panel(0, episodes=1)[0]["observations"][0] + np.arange(16, dtype=np.uint8)[:, None] // 4
    )
    motion = np.abs(np.diff(frames[..., :1] * 1.0, axis=0, prepend=frames[:1, ..., :1]))
    stacked = np.concatenate([np.uint8(motion), frames, frames[..., :1]], axis=-1)
    colours = ColourFeatures.of(list(stacked), 0)
    assert colours.overlays.tolist() == [0] and colours.views.tolist() == [[1, 2, 3], [4, 4, 4]]


def test_the_slowest_blend_is_the_slow_source():
    random = np.random.default_rng(0)
    sources = random.normal(size=(2000, 4))
    sources[:, 2] = np.sin(np.arange(2000) / 30)
    measured = (sources @ np.linalg.qr(random.normal(size=(4, 4)))[0]).astype(np.float32)
    slowest = slow_feature_analysis(np.split(measured, 4), 4)(measured)[:, 0]
    assert abs(np.corrcoef(slowest, sources[:, 2])[0, 1]) > 0.99


@settings(max_examples=25, derandomize=True)
@given(st.integers(1, 50), st.integers(1, 50), st.floats(-5, 5), st.floats(0.1, 5))
def test_two_levels_are_split_between_them(lows, highs, low, gap):
    border, share = otsu_threshold(np.repeat([low, low + gap], [lows, highs]))
    assert low <= border < low + gap and share == pytest.approx(1)


def test_the_benchmark_calls_a_click_wrong_if_it_does_nothing_or_too_much():
    before, after = drawn(0, 0, 0.5), drawn(0, 1, 0.5)
    assert _is_right(before, after, before, after)
    assert not _is_right(before, before, before, after)
    assert not _is_right(before, drawn(1, 1, 0.5), before, after)
