"""A real browser, and a real server to point it at."""

import http.client
import json
import os
import shutil
from contextlib import closing, contextmanager
from threading import Thread
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
BROWSER = os.environ.get("TEST_BROWSER", "chromium")
PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}
# That channel drives a stock Firefox, through WebDriver BiDi.
OPTIONS = {"chromium": {"args": QUIET}, "firefox": {"channel": "moz-firefox"}}


@contextmanager
def opened(address, *, failing=False):
    """Fails on any console error, dialog or request that leaves `address`.

    Where the server is `failing`, requests that it does not answer are no fault.
    """
    program = next(filter(None, map(shutil.which, PROGRAMS[BROWSER])), None)
    if program is None:
        pytest.skip(f"{BROWSER} is not on the PATH")
    faults, home = [], address.partition("?")[0]

    def hear(message):
        if message.type == "error" and not (failing and "Failed to load" in message.text):
            faults.append(message.text)

    def admit(route):
        if route.request.url.startswith(home):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    with sync_playwright() as playwright:
        tabs = playwright[BROWSER].launch(executable_path=program, **OPTIONS[BROWSER]).new_context()
        tabs.route("**/*", admit)
        page = tabs.new_page()
        page.on("console", hear)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog) or dialog.dismiss())
        page.goto(address)
        yield page
        page.set_viewport_size({"width": 360, "height": 700})
        # A picture takes its narrow source as the next frame is drawn, which would abort decoding.
        page.evaluate("new Promise(f => requestAnimationFrame(() => requestAnimationFrame(f)))")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.evaluate("Promise.all([...document.images].filter(i => i.src).map(i => i.decode()))")
    assert faults == [], faults


@contextmanager
def served(model, data, port=0):
    from whyworld.api.playground import playground_by_column
    from whyworld.report.explore.server import listening, server_of

    with listening(port) as listener:
        server, address = server_of(playground_by_column(model._fitted, data), listener)
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def request(address, body, path="/api/forecast", method="POST", **headers):
    """The status and the JSON of the answer, to a request with the token in `address`."""
    parts = urlsplit(address)
    token = parse_qs(parts.query)["token"][0]
    usual = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request(method, path, body, usual | headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page
