"""The page to play with, and its server, on the rig's logs."""

import http.client
import json
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest
from browsing import opened, served, settled
from rig import COLUMNS, quick, recording

import whyworld
from whyworld.report.explore.server import listening

NAME = "<script>alert(1)</script>"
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


def request(address, body, path="/api/forecast", method="POST", **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc)
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    connection.request(method, path, body, {"Content-Type": "application/json", **headers})
    response = connection.getresponse()
    return response.status, json.load(response)


def forecast(address, **changes):
    status, answer = request(address, START | changes)
    assert status == 200, answer
    return np.array(answer["forecast"]).T, answer["ahead"]


def test_its_forecasts_are_those_of_predict(model, address):
    context = request(address, None, "/api/overview", "GET")[1]["context"]
    given = log(2)[51 - context :]
    moved = given.assign(position=given["position"] - given["position"][50] + 600)
    pushed = given.assign(push=given["push"].where(given.index < 50, 2))
    for changes, data, environment in [
        ({}, given, "normal"),
        ({"values": {0: 600}}, moved, "normal"),
        ({"actions": {0: 2}}, pushed, "normal"),
        ({"follows": {1: 1}}, given, "stiff"),
    ]:
        path, ahead = forecast(address, **changes)
        wanted = model.predict(data, context=context, horizon=ahead[-1], as_environment=environment)
        np.testing.assert_allclose(path, wanted.observations[0, context - 1 :][ahead], atol=0.02)


@pytest.mark.parametrize(
    ("body", "headers", "status", "reason"),
    [
        (START, {"Host": "other.example"}, 400, "answers only as"),
        (START, {"Origin": "http://other.example"}, 403, "its own page"),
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
        page.click("#reset")
        look()
        page.locator("#frame").fill("200")
        look()
        assert page.inner_text("#moment") == "20 s, row 200"
        assert seen[4] == seen[0] and len(set(seen)) == 5
        page.click("#play")
        page.wait_for_selector("#moment:not(:text('row 200'))")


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
