"""Puts the routes together, and turns what they raise into answers."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from turnwire.errors import TurnError
from turnwire_gateway.agui import routes as agui
from turnwire_gateway.api import amending, figures, live, pages, reading, sending
from turnwire_gateway.api.bodies import answer
from turnwire_gateway.completions import routes as completions
from turnwire_gateway.errors import Problem, headers_of, status_of
from turnwire_gateway.gateway import Gateway
from turnwire_gateway.reference import document_of
from turnwire_gateway.responses import routes as responses
from turnwire_schemas.base import explain
from turnwire_schemas.events import Error, ErrorCode

_CALLER_GONE = 499
_REFUSALS = (TurnError, ClientDisconnect, ValidationError, RequestValidationError, HTTPException)


def build_app(gateway: Gateway) -> FastAPI:
    app = FastAPI(
        # FastAPI's own reference pages load scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys(_REFUSALS, _refuse),
        responses={"default": {"model": Problem, "description": "Any other error."}},
    )
    app.state.gateway = gateway
    fronts = completions.router, responses.router, agui.router
    for router in (*fronts, sending.router, amending.router, reading.router, figures.router):
        app.include_router(router)
    app.include_router(live.router)
    app.include_router(pages.build_router())

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi() -> dict[str, Any]:
        return document_of(app)

    return app


async def _refuse(_request: Request, cause: Exception) -> Response:
    match cause:
        case TurnError():
            response = answer(Problem(error=cause.error), status_of(cause.error))
            response.headers.update(headers_of(cause.error))
        case ValidationError():
            response = _invalid(explain(cause))
        case RequestValidationError():
            response = _invalid("; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in cause.errors()))
        case HTTPException():
            code = cause.detail.lower().replace(" ", "_")
            error = Error(code=code, message="See /docs for the routes.", retryable=False)
            response = answer(Problem(error=error), cause.status_code)
            response.headers.update(cause.headers or {})
        case _:
            response = Response(status_code=_CALLER_GONE)
    if response.status_code == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


def _invalid(message: str) -> Response:
    return answer(Problem(error=Error.of(ErrorCode.INVALID_REQUEST, message)), 400)
