import numpy as np
import pytest

import whyworld
from whyworld.core.errors import SettingError
from whyworld.data.spool import is_mapped
from whyworld.worlds.particles.settings import ParticleSettings

SMALL = {"observation": "images", "interventions": 0, "episodes": 1, "length": 6}
LAST_COLOUR = (255, 51, 204)


def film(seed=0, **settings):
    return whyworld.simulate("particles", seed=seed, settings=SMALL | settings).episodes[0]


def test_frames_are_every_fifth_with_the_exploring_actions_between_averaged():
    following = film(observation="state", length=30).actions[:25:5]
    assert np.array_equal(film().actions[:-1], following)
    filmed = film(policy="exploring")
    state = film(observation="state", length=30, policy="exploring")
    assert filmed.observations.shape == (6, 128, 128, 3) and is_mapped(filmed.observations)
    assert np.array_equal(filmed.truth["variables"], state.observations[::5])
    averaged = state.actions[:25].reshape(5, 5, 2).mean(axis=1)
    assert np.allclose(filmed.actions[:-1], averaged, atol=1e-5)


@pytest.mark.parametrize(("size", "width"), [(128, 20), (64, 10)])
def test_the_top_disc_is_where_the_paper_puts_it_to_a_fraction_of_a_pixel(size, width):
    episode = film(size=size, length=20)
    positions = episode.truth["variables"].reshape(20, 4, 2)
    centres = (51.5 * (positions / 3 + 1) + 10) * size / 128
    clear = np.abs(centres[:, :3] - centres[:, 3:]).max(axis=2).min(axis=1) > width + 4
    assert clear.any()
    pixels = np.stack(np.meshgrid(*[np.arange(size) + 0.5] * 2), axis=-1)
    for frame, centre in zip(episode.observations[clear], centres[clear, 3], strict=True):
        assert tuple(frame[int(centre[1]), int(centre[0])]) == LAST_COLOUR
        near = np.abs(pixels - centre).max(axis=-1) < width / 2 + 2
        cover = (frame[near][:, 0] - 128.0) / 127
        assert cover.sum() == pytest.approx(np.pi * width**2 / 4, rel=0.02)
        assert cover @ pixels[near] / cover.sum() == pytest.approx(centre, abs=0.03)


def test_the_look_belongs_to_the_system_and_not_to_the_seed():
    def backdrop(seed, system):
        frames = film(seed, system=system, background="textured", width=2).observations
        return np.median(frames, axis=0)

    assert backdrop(0, 0).std() > 40
    assert (backdrop(0, 0) == backdrop(1, 0)).mean() > 0.99
    assert (backdrop(0, 0) == backdrop(0, 1)).mean() < 0.1


@pytest.mark.parametrize("colours", ["paper", "random"])
def test_many_particles_get_distinct_colours(colours):
    episode = film(particles=7, colours=colours, width=6, length=12)
    centres = (3 + 117 * (episode.truth["variables"].reshape(12, 7, 2) / 3 + 1) / 2).astype(int)
    seen = episode.observations[np.arange(12)[:, None], centres[..., 1], centres[..., 0]]
    palette = np.vstack([np.median(seen, axis=0), [128] * 3])
    apart = np.linalg.norm(palette[:, None] - palette, axis=-1)
    assert apart[np.triu_indices(8, 1)].min() > 60


def test_noise_is_a_share_of_the_range_and_leaves_the_motion_alone():
    clean, noisy = film(), film(noise=0.05)
    assert np.array_equal(clean.truth["variables"], noisy.truth["variables"])
    grey = clean.observations == 128
    assert noisy.observations[grey].std() == pytest.approx(0.05 * 255, rel=0.02)


def test_the_file_holds_the_frames_and_the_truth(tmp_path):
    data = whyworld.simulate("particles", settings=SMALL, output=tmp_path / "film.npz")
    with np.load(tmp_path / "film.npz") as saved:
        assert np.array_equal(saved["observations"][0], data.episodes[0].observations)
        assert "true_edges" in saved and "true_mixing" not in saved


def test_images_have_defaults_of_their_own():
    settings = ParticleSettings.parse({"observation": "images"})
    assert (settings.frames, settings.run) == (60_000, 250)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 100_000}, "size=100000"),
        ({"size": 1024, "episodes": 100_000}, "GiB of images"),
        ({"width": 100}, "at most 64"),
        ({"noise": 20}, "share of the full range"),
        ({"observation": "state", "size": 64}, "needs observation=images"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        film(**settings)
