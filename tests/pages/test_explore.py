"""The page to play with, and its server, on the rig's logs."""

import re
import signal
import subprocess
import sys
import tracemalloc
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pandas as pd
import pytest
from browsing import opened, request, served, settled
from rig import COLUMNS, quick, recording

import whyworld
from whyworld.api import forecasting
from whyworld.api.forecasting import predict
from whyworld.api.playground import Playground, playground_by_column
from whyworld.api.recordings import read_with_notes
from whyworld.report.explore.protocol import Question
from whyworld.report.explore.server import listening

NAME = "<script>alert(1)</script>plant.line_2.press_14.hydraulics.ram.speed_filtered"
SAVED = Path(__file__).parents[1] / "promises" / "models"
START = {"episode": 0, "frame": 50}


def log(seed, stiffness=1.0):
    return recording(seed, 300, stiffness).rename(columns={"speed": NAME})


OPTIONS = COLUMNS | {"observations": ["position", NAME]}


@pytest.fixture(scope="module")
def model():
    return whyworld.fit({"normal": log(0), "stiff": log(1, 4)}, **quick("auto"), **OPTIONS)


@pytest.fixture(scope="module")
def address(model):
    with served(model, whyworld.read(log(2), **OPTIONS)) as address:
        yield address


def saved(name):
    """A saved model, and its input as the model reads it."""
    model, file = whyworld.load(SAVED / name / "model.safetensors"), next(SAVED.glob(f"{name}/in*"))
    return model, read_with_notes(file, {}, like=model._fitted.manifest.data)


def assert_as_predicted(model, log, frame, changes, given=None, **asked):
    """The page's answer at this frame is that of `predict` on the rows from its context on."""
    fitted = model._fitted
    playground = Playground(fitted, read_with_notes(log, {}, like=fitted.manifest.data))
    answer = playground.answer(Question(episode=0, frame=frame, **changes))
    context, ahead = min(playground.overview()["context"], frame + 1), answer["ahead"]
    wanted, recorded = (
        model.predict(rows[frame + 1 - context :], context=context, horizon=ahead[-1], **asked)
        for rows in (log if given is None else given, log)
    )
    for key, field in (("forecast", "observations"), ("lower", "lower"), ("upper", "upper")):
        # How hard the run is to forecast is for the recording to say, and not for an edit of it.
        path = wanted.observations + getattr(recorded, field) - recorded.observations
        miss = np.transpose(answer[key]) - path[0, context - 1 :][ahead]
        assert np.abs(miss / fitted.units.spread).max() < 1e-4, key


@pytest.mark.parametrize(
    ("frame", "changes", "asked"),
    [
        (50, {}, {}),
        (1, {}, {}),
        (297, {}, {}),
        (50, {"actions": {0: 2}}, {"do": {"push": 2}}),
        (50, {"follows": {0: 1, 1: 1}}, {"as_environment": "stiff"}),
        (50, {"follows": {1: 1}}, {"as_environment": "stiff"}),
    ],
)
def test_its_forecasts_and_intervals_are_those_of_predict(model, frame, changes, asked):
    assert_as_predicted(model, log(2), frame, changes, **{"as_environment": "normal"} | asked)


def test_a_moved_variable_takes_its_past_along(model):
    moved = log(2).assign(position=lambda rows: rows["position"] - rows["position"][50] + 600)
    assert_as_predicted(model, log(2), 50, {"values": {0: 600}}, moved, as_environment="normal")


def test_the_calendar_and_the_pool_count_as_in_predict():
    hours, random = np.arange(24 * 30), np.random.default_rng(0)
    profile, noise = random.normal(size=24), random.normal(size=(3, len(hours)))
    columns = {"load": profile[hours % 24] + 0.3 * noise[0], "price": noise[1]}
    dates = pd.date_range("2024-03-01 05:00", periods=len(hours), freq="h")
    demand = pd.DataFrame({"time": dates, **columns, "push": noise[2]})
    model = whyworld.fit(demand, time="time", actions="push", **quick("auto"))
    world = model._fitted.world
    assert world.prior.structure().calendar is not None
    pool = replace(
        world.pool, weights=np.ones_like(world.pool.weights) / world.pool.weights.shape[-1]
    )
    model = whyworld.Model(replace(model._fitted, world=replace(world, pool=pool)))
    assert_as_predicted(model, demand, 300, {})
    assert_as_predicted(model, demand, 300, {"actions": {0: 1}}, do={"push": 1})


def test_past_the_recording_the_controller_acts_as_in_predict():
    model, _ = saved("auto-networks")
    assert_as_predicted(model, pd.read_csv(SAVED / "auto-networks" / "input.csv"), 26, {})


def test_angles_and_labels_are_shown_as_predict_gives_them():
    model, data = saved("auto-kinds")
    page = playground_by_column(model._fitted, data)
    answer = page.answer(Question(episode=0, frame=9))
    wanted = model.predict(SAVED / "auto-kinds" / "input.csv", context=10, horizon=10)
    path = wanted.observations[0, 9:]
    assert np.abs(np.diff(path[:, 0])).max() > 180, "the heading should wrap"
    np.testing.assert_allclose(np.transpose(answer["forecast"]), path, atol=1e-3)
    turned = page.answer(Question(episode=0, frame=9, values={0: 359}))
    assert turned["forecast"][0][0] == pytest.approx(359)


def test_an_action_stays_held_through_steps():
    model, data = saved("auto")
    playground, held = Playground(model._fitted, data), {"actions": {0: 2}}
    direct = playground.answer(Question(episode=0, frame=5, **held))["forecast"]
    stepped = playground.answer(Question(episode=0, frame=5, earlier=[held] * 3, **held))[
        "forecast"
    ]
    np.testing.assert_allclose(np.array(stepped)[:, :-3], np.array(direct)[:, 3:], rtol=1e-4)


def test_neither_the_page_nor_predict_copies_a_long_log(model):
    data = whyworld.read(log(2), **OPTIONS)
    short, repeats = data.episodes[0], 2000
    tiled = {
        key: np.concatenate([getattr(short, key)] * repeats) for key in ("observations", "actions")
    }
    rows = np.arange(repeats * len(short))
    long = replace(
        short, **tiled, rows=rows, times=0.1 * rows, environment="normal", is_labelled=True
    )
    data = replace(data, episodes=(long,))
    tracemalloc.start()
    try:
        Playground(model._fitted, data).overview()
        predict(model._fitted, data, None, 5, None, closed_loop=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < long.observations.nbytes / 4


def test_a_forecast_that_cannot_fit_in_memory_is_refused(model, monkeypatch):
    monkeypatch.setattr(forecasting, "usable_bytes", lambda: 16 * 2**30)
    with pytest.raises(whyworld.SettingError, match=r"16\.0 GiB of free .* shorter --horizon"):
        model.predict([log(2)] * 4, horizon=10_000_000)


@pytest.mark.parametrize(
    ("body", "headers", "status", "reason"),
    [
        (START, {"Host": "other.example"}, 400, "answers only as"),
        (START, {"Origin": "http://other.example"}, 403, "its own page"),
        (START, {"Authorization": ""}, 401, "a token"),
        (START, {"Authorization": "Bearer é"}, 401, "a token"),
        (START | {"earlier": [{"actions": {1: 0}}]}, {}, 400, "no action 1"),
        (START, {"Origin": "null"}, 403, "its own page"),
        (b" " * 70_000, {}, 413, "at most"),
        (iter([b"{}"]), {}, 411, "its length"),
        (b"{", {}, 422, "JSON"),
        (b"\xff\xfe\xfd", {}, 400, "parsing"),
        (b"[" * 60_000, {}, 400, "parsing"),
        (b"{}", {"Content-Type": "text/plain"}, 422, "body"),
        ({"episode": 0}, {}, 422, "frame"),
        (START | {"\ud800": 1}, {}, 422, "body"),
        (START | {"values": {0: float("nan")}}, {}, 422, "finite"),
        (START | {"values": {0: 1e300}}, {}, 400, "too far"),
        (START | {"values": {2: 0}}, {}, 400, "no variable 2"),
        (START | {"follows": {0: 2}}, {}, 400, "no environment 2"),
        (START | {"frame": 10**30}, {}, 400, "no frame"),
        (START | {"episode": -1}, {}, 422, "episode"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_and_the_server_goes_on(address, body, headers, status, reason):
    found, answer = request(address, body, **headers)
    assert found == status and reason in answer["detail"]
    assert request(address, START | {"frame": 299})[0] == 200


def test_every_control_moves_the_forecast_in_a_browser(address):
    with opened(address) as page:
        card = settled(page).locator("#variables .card").nth(1)
        assert card.locator(".name").inner_text() == NAME
        seen = []

        def look():
            settled(page)
            seen.append(card.locator("path.forecast").get_attribute("d"))

        look()
        card.locator("select").select_option("stiff (differs)")
        look()
        page.locator("#actions input").press("End")
        look()
        card.locator("circle").drag_to(card.locator(".name"))
        look()
        assert card.locator("path.unedited").get_attribute("d")
        page.click("#undo")
        look()
        page.click("#reset")
        look()
        page.locator("#frame").fill("200")
        look()
        assert page.inner_text("#moment") == "20 s, row 200"
        assert seen[4] == seen[2] and seen[5] == seen[0] and len(set(seen)) == 5
        page.click("#play")
        page.wait_for_selector("#moment:not(:text('row 200'))")


def test_a_missing_value_is_not_drawn_as_a_reading(model):
    blind = whyworld.read(log(2), **OPTIONS)
    blind.episodes[0].observations[20:, 1] = np.nan
    with served(model, blind) as address, opened(address) as page:
        known, missing = settled(page).locator("#variables .card").all()
        fills = [
            card.locator("circle").evaluate("dot => getComputedStyle(dot).fill")
            for card in (known, missing)
        ]
        assert missing.locator("output").inner_text() == "missing"
        assert fills[0] != fills[1] == "rgba(0, 0, 0, 0)"


def test_names_and_numbers_are_whole_distinct_and_clear_of_the_curves(model, tmp_path):
    for folder in ("monday", "tuesday"):
        (tmp_path / folder).mkdir()
        still = log(2).assign(push=np.r_[1.0, np.full(299, 8.67e-19)])
        still.to_csv(tmp_path / folder / "run.csv", index=False)
    data = read_with_notes(sorted(tmp_path.glob("*/run.csv")), {}, like=model._fitted.manifest.data)
    with served(model, data) as address, opened(address) as page:
        names = settled(page).locator("#episode option").all_inner_texts()
        assert names == ["0: monday/run.csv", "1: tuesday/run.csv"]
        assert page.inner_text("#actions output") == "0"
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 700})
            for text in page.locator(".name, .causes").all():
                assert text.evaluate("one => one.scrollWidth <= one.clientWidth")
            card = page.locator("#variables .card").first
            plot, scale, times = (
                card.locator(p).bounding_box() for p in ("svg", ".scale", ".times")
            )
            assert scale["x"] + scale["width"] <= plot["x"]
            # They touch, and Firefox rounds each edge on its own.
            assert round(plot["y"] + plot["height"] - times["y"], 2) <= 0
        assert "replayed as recorded" in page.inner_text("#actions-hint")
        page.locator("#frame").fill("297")
        assert (
            settled(page)
            .inner_text("#actions-hint")
            .endswith("The recorded ones end after 3 frames. From there the last is held.")
        )


def test_clicks_add_up_and_are_undone_one_by_one():
    with served(*saved("auto-things")) as address, opened(address) as page:
        box = settled(page).locator("#marks").bounding_box()

        def shown():
            values = settled(page).locator("#variables output").all_inner_texts()
            now, following = (page.get_attribute(image, "src") for image in ("#now", "#next"))
            return now, following, [*map(float, values)]

        # Here the first lamp is lit, and the second can be switched only once that is off.
        page.locator("#frame").fill("20")
        states = [shown()]
        for thing, x, y in (("thing1", 0.22, 0.2), ("thing3", 0.75, 0.2), ("thing2", 0.56, 0.9)):
            page.click("#marks", position={"x": box["width"] * x, "y": box["height"] * y})
            states.append(shown())
            assert page.inner_text("#touched").startswith(f"This action touches {thing}")
        page.click("#advance")
        states.append(shown())
        assert [now for now, *_ in states[2:]] == [following for _, following, _ in states[1:-1]]
        switched = np.abs(np.subtract(states[-1][2], states[0][2])) > 1
        assert switched[0] and switched[-1]
        assert page.inner_text("#touched").startswith("The recorded action")
        for state in reversed(states[:-1]):
            page.click("#undo")
            assert shown() == state
        assert page.is_disabled("#undo") and page.is_disabled("#reset")


def test_curves_are_marked_stale_while_the_server_hangs_or_fails(address):
    def is_faint():
        return page.locator(".plot").first.evaluate("one => getComputedStyle(one).opacity < 0.5")

    with opened(address, failing=True) as page:
        waiting = []
        settled(page).route("**/api/forecast", lambda route: waiting.append(route))
        page.locator("#frame").fill("200")
        page.wait_for_selector("#reason:text('has not answered')")
        assert is_faint()
        waiting[0].abort()
        assert "has stopped" in settled(page).inner_text("#reason") and is_faint()
        page.unroute("**/api/forecast")
        page.click("#retry")
        assert settled(page).is_hidden("#problem") and not is_faint()
        assert page.inner_text("#moment") == "20 s, row 200"
        for first in ("**/api/overview", "**/api/forecast"):
            page.route(first, lambda route: route.fulfill(status=500, body="Oh"), times=1)
            page.reload()
            assert "failed" in settled(page).inner_text("#reason") and page.is_hidden("main")
            page.click("#retry")
            page.wait_for_selector("#variables .card")


def test_an_old_tab_reloads_and_shows_another_run_only_with_its_token(model):
    with ExitStack() as first:
        address = first.enter_context(served(model, whyworld.read(log(2), **OPTIONS)))
        with opened(address, failing=True) as page:
            assert "token" not in settled(page).url
            first.close()
            with served(*saved("auto-networks"), urlsplit(address).port) as later:
                assert request(address, None, "/api/overview", "GET")[0] == 401
                with page.expect_navigation():
                    page.locator("#frame").fill("10")
                assert "whole address" in settled(page).inner_text("#reason")
                assert not page.locator(".card").count()
                page.context.new_page().goto(later)
                page.wait_for_selector("#variables .card")
                assert page.locator("#variables .name").all_inner_texts() == ["core", "wall"]


def test_the_browser_is_started_without_the_token_in_its_arguments(model, monkeypatch):
    found = {}

    def browse(url):
        file = Path(url2pathname(urlsplit(url).path))
        address = re.search('url=(.*)"', file.read_text())[1]
        found.update(file=file, mode=file.parent.stat().st_mode, status=request(address, START)[0])
        raise KeyboardInterrupt

    monkeypatch.setattr("webbrowser.open", browse)
    model.explore(log(2))
    assert found["status"] == 200 and not found["file"].exists()
    assert sys.platform == "win32" or not found["mode"] & 0o077


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_the_command_serves_until_ctrl_c(model, tmp_path):
    model.save(tmp_path / "m.safetensors")
    log(3).to_csv(tmp_path / "today.csv", index=False)
    command = [sys.executable, "-m", "whyworld", "explore", "m.safetensors", "today.csv"]
    # A shell's background job ignores Ctrl-C, and would hand that down.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        [*command, "--no-browser"], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = server.stdout.readline().split()[2]
            assert address.startswith("http://127.0.0.1:") and request(address, START)[0] == 200
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0


def test_a_port_in_use_is_named(model):
    with listening(0) as taken, pytest.raises(whyworld.SettingError, match="another --port"):
        model.explore(log(2), port=taken.getsockname()[1])
