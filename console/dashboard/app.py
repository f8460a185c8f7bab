"""Builds and serves the FastAPI application."""

import asyncio
import gc
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

from console.dashboard import access, buttons, charts, confirmations, monitoring, pages
from console.dashboard.connections import Connections
from console.dashboard.listener import token
from console.dashboard.rendering import problem, render
from console.dashboard.replies import Replies
from steadyhand.errors import Unavailable
from steadyhand.store.database import DATABASE_ERRORS

ROUTERS = (access.router, charts.router, monitoring.router, pages.router, confirmations.router, buttons.router)
_STATIC = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
_PLOTLY = "plotly.min.js"
_STATIC[_PLOTLY] = Path(str(files("plotly") / "package_data" / _PLOTLY))


def create_app(secret: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None, lifespan=_lifespan)
    app.state.token, app.state.connections, app.state.replies = secret, Connections(), Replies()
    for router in ROUTERS:
        app.include_router(router)
    app.get("/static/{name}")(_static)
    app.middleware("http")(access.check_access)
    app.add_middleware(GZipMiddleware, compresslevel=3)
    for kind in (HTTPException, RequestValidationError, Unavailable, *DATABASE_ERRORS):
        app.add_exception_handler(kind, _error_page)
    return app


def server_for(secret: str | None) -> uvicorn.Server:
    config = uvicorn.Config(create_app(secret), log_level="warning", server_header=False, timeout_graceful_shutdown=5)
    return uvicorn.Server(config)


def serve(listener: socket.socket) -> None:
    server = server_for(token())
    # A long page sets off the collector, which would walk through every imported library each time.
    gc.freeze()
    with suppress(KeyboardInterrupt):
        server.run([listener])


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    watching = asyncio.create_task(app.state.connections.watch_temporal())
    yield
    watching.cancel()
    await app.state.connections.close()


async def _static(name: str) -> Response:
    if name not in _STATIC:
        raise HTTPException(404)
    return FileResponse(_STATIC[name], headers={"Cache-Control": "max-age=604800" if name == _PLOTLY else "max-age=60"})


async def _error_page(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException(status_code=405):
            return problem(request, 405, "Nothing was changed", "This address does not take that kind of request.")
        case HTTPException(status_code=code):
            return problem(request, code, "Not found" if code == 404 else "Refused", error.detail)
        case RequestValidationError():
            why = "; ".join(f"{mistake['loc'][-1]}: {mistake['msg']}" for mistake in error.errors())
            return problem(request, 400, "That address is not valid", why)
        case _:
            return render(request, "no_postgres.html", 503, cause=str(error) or "It took too long.")
