"""The server: on the loopback address, and deaf to other sites' pages and other users."""

import secrets
import socket
import tempfile
import time
import webbrowser
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Any

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from whyworld.core.errors import SettingError, WhyworldError
from whyworld.report.explore.protocol import Backend, Question

ADDRESS = "127.0.0.1"
MOST_BYTES = 65_536
_SECONDS_BETWEEN_LOOKS = 0.2
_HOSTS = (ADDRESS, "localhost")
_LOCKED_OUT = (
    "Each run of whyworld explore has a token of its own. "
    "Open the whole address that the running one printed."
)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _refusal(status: int, reason: str) -> JSONResponse:
    return JSONResponse({"detail": reason}, status)


def _objection(request: Request) -> JSONResponse | None:
    """Return the refusal of a request that is not from this page, or is too large.

    A site that points its own name at this machine still sends that name as the host.
    """
    headers = request.headers
    host = headers.get("host", "")
    if host.partition(":")[0] not in _HOSTS:
        return _refusal(400, f"This server answers only as {' or '.join(_HOSTS)}.")
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return _refusal(403, "This server answers only its own page.")
    if "transfer-encoding" in headers:
        return _refusal(411, "A request must state its length.")
    if int(headers.get("content-length", 0)) > MOST_BYTES:
        return _refusal(413, f"A request may have at most {MOST_BYTES:,} bytes.")
    return None


def application(playground: Backend, token: str) -> FastAPI:
    """Return the web application that serves the page, and answers those who have the token.

    The page's own files hold no data, so they need none.
    """

    async def authorised(request: Request) -> None:
        # Not a cookie, which a browser would also send to other users' ports.
        given = request.headers.get("authorization", "")
        if not secrets.compare_digest(given.encode(), f"Bearer {token}".encode()):
            raise HTTPException(401, _LOCKED_OUT, {"WWW-Authenticate": "Bearer"})

    # The pages of documentation would fetch their scripts from elsewhere.
    app = FastAPI(openapi_url=None, dependencies=[Depends(authorised)])

    @app.middleware("http")
    async def guard(
        request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = _objection(request) or await proceed(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return _refusal(422, f"{'.'.join(map(str, first['loc']))!a}: {first['msg']}.")

    @app.exception_handler(WhyworldError)
    def unfit(request: Request, error: WhyworldError) -> Response:
        return _refusal(400, str(error))

    @app.get("/api/overview")
    def overview() -> dict[str, Any]:
        return playground.overview()

    @app.post("/api/forecast")
    def forecast(question: Question) -> Response:
        return JSONResponse(playground.answer(question))

    app.mount("/", StaticFiles(packages=[(__package__ or "", "static")], html=True))
    return app


def listening(port: int) -> socket.socket:
    """Return a socket that listens on this port of the loopback address, or for 0 on a free one."""
    if not isinstance(port, int) or not 0 <= port < 2**16:
        raise SettingError(f"--port takes a number from 0 to 65535, not {port}.")
    try:
        listener = socket.create_server((ADDRESS, port))
    except OSError as error:
        raise SettingError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another --port."
        ) from None
    # Connections inherit this. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_of(playground: Backend, listener: socket.socket) -> tuple[uvicorn.Server, str]:
    """Return a server that is not yet running, and its page's address, with a new token."""
    token = secrets.token_urlsafe()
    app = application(playground, token)
    config = uvicorn.Config(app, log_level="warning", proxy_headers=False)
    return uvicorn.Server(config), f"http://{ADDRESS}:{listener.getsockname()[1]}/?token={token}"


@contextmanager
def _redirect_to(address: str) -> Iterator[str]:
    """Yield the URL of a private file that leads to the address.

    Every user can read the arguments of a browser's command, so those must not hold the token.
    """
    with tempfile.TemporaryDirectory(prefix="whyworld-") as folder:
        file = Path(folder, "explore.html")
        file.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={address}">')
        yield file.as_uri()


def serve(playground: Backend, listener: socket.socket, *, browser: bool) -> None:
    """Serve the page until interrupted, and open it in a browser if asked."""
    server, address = server_of(playground, listener)
    # In a thread, since a notebook's own has an event loop already.
    thread = Thread(target=server.run, args=([listener],))
    thread.start()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        try:
            print(f"Exploring at {address} (Ctrl+C stops)", flush=True)
            if browser:
                webbrowser.open(stack.enter_context(_redirect_to(address)))
            while thread.is_alive():
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        finally:
            server.should_exit = True
            thread.join()
