"""A real browser, and a real server to point it at."""

import shutil
from contextlib import contextmanager
from threading import Thread

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def opened(address):
    """Fails on any console error, dialog or request that leaves `address`."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on the PATH")
    faults = []

    def admit(route):
        if route.request.url.startswith(address):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.route("**/*", admit)
        page.on("console", lambda one: one.type == "error" and faults.append(one.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog) or dialog.dismiss())
        page.goto(address)
        yield page
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.evaluate("Promise.all([...document.images].filter(i => i.src).map(i => i.decode()))")
    assert faults == []


@contextmanager
def served(model, data):
    from whyworld.api.playground import playground_by_column
    from whyworld.report.explore.server import listening, server_of

    server = server_of(playground_by_column(model._fitted, data))
    with listening(0) as listener:
        thread = Thread(target=server.run, args=([listener],))
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page
