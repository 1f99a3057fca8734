"""The login, in front of every route. Gradio's own leaves assets and several routes open."""

import base64
import html
import secrets
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from string import Template
from time import monotonic
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.server.access.accounts import matches
from workbench.server.refusals import Refusal

SESSION_S = 7 * 24 * 3600
WRONG_TRIES = 10
"""Allowed from one address in each `WRONG_TRIES_WINDOW_S`."""
WRONG_TRIES_WINDOW_S = 60

_FORM = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))


class Login:
    """A form and a cookie for browsers and gradio_client; a Bearer or Basic header for other clients."""

    def __init__(self, app: ASGIApp, logins: Sequence[str], port: int) -> None:
        self._app, self._logins = app, logins
        # Browsers share cookies between the ports of one host.
        self._cookie = f"workbench-session-{port}"
        self._session_ends: dict[str, float] = {}
        self._wrong_tries: Counter[str] = Counter()
        self._counted_since = monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = None if scope["type"] == "lifespan" else await self._intercept(Request(scope, receive))
        await (answer or self._app)(scope, receive, send)

    async def _intercept(self, request: Request) -> Response | None:
        path, session = request.scope["path"], request.cookies.get(self._cookie, "")
        if (request.method, path) == ("POST", "/login"):
            return await self._log_in(request)
        if path == "/logout":
            self._session_ends.pop(session, None)
            return RedirectResponse("./", 303)
        if self._session_ends.get(session, 0) > monotonic():
            return None
        if "authorization" in request.headers:
            self._check(request, _offered(request.headers["authorization"]))
            return None
        if path == "/":
            return _form(request.scope["query_string"].decode(errors="replace"))
        raise Refusal(401, "log in first: an API key is written name:password", code="invalid_api_key")

    def _check(self, request: Request, offered: str) -> None:
        if monotonic() - self._counted_since > WRONG_TRIES_WINDOW_S:
            self._wrong_tries, self._counted_since = Counter(), monotonic()
        client = request.client.host if request.client else ""
        if self._wrong_tries[client] >= WRONG_TRIES:
            raise Refusal(429, "too many wrong passwords: wait a minute")
        if not matches(offered, self._logins):
            self._wrong_tries[client] += 1
            raise Refusal(401, "the name or the password is wrong", code="invalid_api_key")

    async def _log_in(self, request: Request) -> Response:
        fields = dict(parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True))
        # Only our form sends it. gradio_client takes a redirect for a failure.
        query = fields.get("query")
        try:
            self._check(request, f"{fields.get('username', '').strip()}:{fields.get('password', '')}")
        except Refusal as refusal:
            if query is None:
                raise
            return _form(query, f"{str(refusal).capitalize()}.", refusal.status)
        now, session = monotonic(), secrets.token_urlsafe(32)
        self._session_ends = {key: end for key, end in self._session_ends.items() if end > now}
        self._session_ends[session] = now + SESSION_S
        response: Response = JSONResponse({"success": True})
        if query is not None:
            response = RedirectResponse(f"./?{query}" if query else "./", 303)
        secure = request.scope["scheme"] == "https"
        response.set_cookie(self._cookie, session, SESSION_S, httponly=True, samesite="lax", secure=secure)
        return response


def _offered(authorization: str) -> str:
    scheme, _, value = authorization.partition(" ")
    try:
        return base64.b64decode(value).decode() if scheme.lower() == "basic" else value.strip()
    except ValueError:
        return ""


def _form(query: str, problem: str = "", status: int = 401) -> HTMLResponse:
    return HTMLResponse(_FORM.substitute(query=html.escape(query), problem=html.escape(problem)), status)
