"""The login, in front of every route. Gradio's own leaves assets and several routes open."""

import base64
import html
import secrets
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from string import Template
from time import monotonic
from typing import NamedTuple
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from experiments.history import users
from workbench.server.access.accounts import matches
from workbench.server.refusals import Refusal, is_browser

SESSION_S = 7 * 24 * 3600
WRONG_TRIES = 10
"""Allowed from one address in each `WRONG_TRIES_WINDOW_S`."""
WRONG_TRIES_WINDOW_S = 60

_COOKIE_S = 365 * 24 * 3600
"""The cookie outlives its session, so that the form can say why it is shown."""
_LOGGED_OUT = "logged-out"
_FORM = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))


class _Session(NamedTuple):
    user: str
    ends: float


class Login:
    """A form and a cookie for browsers and gradio_client; a Bearer or Basic header for other clients."""

    def __init__(self, app: ASGIApp, logins: Sequence[str], port: int, session_s: float = SESSION_S) -> None:
        self._app, self._logins, self._session_s = app, logins, session_s
        # Browsers share cookies between the ports of one host.
        self._cookie = f"workbench-session-{port}"
        self._sessions: dict[str, _Session] = {}
        self._wrong_tries: Counter[str] = Counter()
        self._counted_since = monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = "" if scope["type"] == "lifespan" else await self._user_or_answer(Request(scope, receive))
        if isinstance(found, Response):
            await found(scope, receive, send)
            return
        scope["user"] = found
        with users.acting_as(found):
            await self._app(scope, receive, send)

    async def _user_or_answer(self, request: Request) -> str | Response:
        path, key = request.scope["path"].rstrip("/"), request.cookies.get(self._cookie, "")
        query = request.scope["query_string"].decode(errors="replace")
        if (request.method, path) == ("POST", "/login"):
            return await self._log_in(request)
        home = "../" if path and request.scope["path"].endswith("/") else "./"
        if path == "/login":
            return _to_page(home, query)
        if path == "/logout":
            self._sessions.pop(key, None)
            return self._with_cookie(_to_page(home), request, _LOGGED_OUT)
        if (session := self._sessions.get(key)) and session.ends > monotonic():
            return session.user
        if "authorization" in request.headers:
            return self._check(request, _offered(request.headers["authorization"]))
        ended = "You have logged out." if key == _LOGGED_OUT else "Your session has ended." if key else ""
        if not path:
            return _form(query, notice=ended)
        if request.method == "GET" and is_browser(request.headers):
            # A link to a download, say. A browser is never shown JSON.
            return _to_page("../" * (request.scope["path"].count("/") - 1) or "./")
        if ended:
            raise Refusal(401, "your session has ended: log in again", code="session_ended")
        raise Refusal(401, "log in first: an API key is written name:password", code="invalid_api_key")

    def _check(self, request: Request, offered: str) -> str:
        """Returns the user's name."""
        if monotonic() - self._counted_since > WRONG_TRIES_WINDOW_S:
            self._wrong_tries, self._counted_since = Counter(), monotonic()
        client = request.client.host if request.client else ""
        if self._wrong_tries[client] >= WRONG_TRIES:
            raise Refusal(429, "too many wrong passwords: wait a minute")
        if not matches(offered, self._logins):
            self._wrong_tries[client] += 1
            raise Refusal(401, "the name or the password is wrong", code="invalid_api_key")
        return offered.partition(":")[0]

    async def _log_in(self, request: Request) -> Response:
        fields = dict(parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True))
        # Only our form sends it. gradio_client takes a redirect for a failure.
        query, name = fields.get("query"), fields.get("username", "").strip()
        if query is None and is_browser(request.headers):
            query = ""
        try:
            user = self._check(request, f"{name}:{fields.get('password', '')}")
        except Refusal as refusal:
            if query is None:
                raise
            return _form(query, name=name, problem=f"{str(refusal).capitalize()}.", status=refusal.status)
        now, key = monotonic(), secrets.token_urlsafe(32)
        self._sessions = {own: session for own, session in self._sessions.items() if session.ends > now}
        self._sessions[key] = _Session(user, now + self._session_s)
        response = JSONResponse({"success": True}) if query is None else _to_page("./", query)
        return self._with_cookie(response, request, key)

    def _with_cookie(self, response: Response, request: Request, value: str) -> Response:
        secure = request.scope["scheme"] == "https"
        response.set_cookie(self._cookie, value, _COOKIE_S, httponly=True, samesite="lax", secure=secure)
        return response


def without_login(app: ASGIApp) -> ASGIApp:
    """A bookmark from when the server had a login still leads to the page."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        is_stale = scope.get("method") == "GET" and scope["path"] in ("/login", "/logout")
        await (_to_page("./") if is_stale else app)(scope, receive, send)

    return answer


def _offered(authorization: str) -> str:
    scheme, _, value = authorization.partition(" ")
    try:
        return base64.b64decode(value).decode() if scheme.lower() == "basic" else value.strip()
    except ValueError:
        return ""


def _to_page(home: str, query: str = "") -> Response:
    return RedirectResponse(f"{home}?{query}" if query else home, 303)


def _form(query: str, name: str = "", notice: str = "", problem: str = "", status: int = 401) -> HTMLResponse:
    values = {"query": query, "name": name, "notice": notice, "problem": problem}
    page = _FORM.substitute({key: html.escape(value) for key, value in values.items()})
    return HTMLResponse(page, status, {"cache-control": "no-store"})
