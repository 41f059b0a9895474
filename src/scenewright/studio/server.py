"""Shared by both servers: host and origin checks, the request size limit, error responses and startup."""

import mimetypes
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scenewright.errors import ScenewrightError, format_error
from scenewright.studio.messages import format_validation_error, rewrite_advice

STATIC_DIRECTORY = Path(__file__).with_name("static")
LOOPBACK = "127.0.0.1"
MAX_CONNECTIONS = 128  # each may hold an upload in memory
# On Windows, `mimetypes` reads the registry, which may map .js to text/plain. Browsers then reject the scripts.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html"}
RESPONSE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-cache",
}


class _SameOriginMiddleware:
    """Rejects cross-origin requests, except navigation to `/`, and adds `RESPONSE_HEADERS`."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        app = self.app
        if scope["type"] == "http" and _is_cross_origin(scope):
            app = JSONResponse({"detail": "cross-origin requests are forbidden"}, 403)
        await app(scope, receive, send_with_headers)


def _is_cross_origin(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    if (scope["method"], scope["path"], headers.get("sec-fetch-dest")) == ("GET", "/", "document"):
        return False
    origin = f"http://{headers.get('host')}"
    return headers.get("origin", origin) != origin or headers.get("sec-fetch-site") not in (None, "none", "same-origin")


def create_guarded_app(title: str, index_file: str, host: str, max_body_bytes: int) -> FastAPI:
    """Create an app that accepts only `host` and loopback as the Host header, and serves `index_file` at `/`."""
    for suffix, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app = FastAPI(title=title, version="1", docs_url=None, redoc_url=None)  # those pages load from a CDN
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=max_body_bytes)
    app.add_middleware(_SameOriginMiddleware)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost", host], www_redirect=False)
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    app.add_api_route("/", lambda: FileResponse(STATIC_DIRECTORY / index_file), include_in_schema=False)

    @app.exception_handler(ScenewrightError)
    def handle_user_error(request: Request, error: ScenewrightError) -> JSONResponse:
        return JSONResponse({"detail": rewrite_advice(str(error)).encode(errors="replace").decode()}, 400)

    @app.exception_handler(RequestValidationError)
    def handle_validation_error(request: Request, error: RequestValidationError) -> JSONResponse:
        return handle_user_error(request, ScenewrightError(format_validation_error(error)))

    return app


def serve_app(app: FastAPI, host: str, port: int, on_ready: Callable[[str], object]) -> None:
    """Serve until Ctrl-C. `on_ready` is called with the URL. Port 0 selects a free port."""
    if host in ("", "0.0.0.0", "*"):
        raise ScenewrightError(f"host must be the address that clients connect to, not a wildcard, got {host!r}")
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise ScenewrightError(f"cannot listen on {host}, port {port}: {format_error(error)}") from error
    with listener, suppress(KeyboardInterrupt):
        on_ready(f"http://{host}:{listener.getsockname()[1]}/")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", limit_concurrency=MAX_CONNECTIONS)).run([listener])
