"""The first thing that every request meets: where it comes from, and how large it may be."""

from collections import deque
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from experiments import limits
from experiments.errors import InputError
from workbench.server.access.address import is_loopback
from workbench.server.access.peers import is_own_or_root
from workbench.server.refusals import Refusal, is_browser

_BODY_LIMITS = {"/gradio_api/upload": limits.BUNDLE, "/login": limits.Limit(8192, "bytes", "A login form")}


class Gate:
    """`owner_only` is for a server without a login. It keeps out the other users of this machine, and a
    web page whose own name has been pointed at it.
    """

    def __init__(self, app: ASGIApp, owner_only: bool) -> None:
        self._app, self._owner_only = app, owner_only
        self._admitted: deque[object] = deque(maxlen=256)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        exchange = _Exchange(scope["path"], receive, send)
        headers = Headers(scope=scope)
        try:
            if self._owner_only:
                await self._check_user(scope)
            self._check_source(scope["method"], headers)
            exchange.check_size(int(headers.get("content-length", 0)))
            await self._app(scope, exchange.receive, exchange.send)
        except ClientDisconnect:
            return  # It left in the middle of its request.
        except Exception as error:
            # On its way up, a refusal of the body may have been turned into any other error.
            refusal = exchange.refusal or error
            if not isinstance(refusal, Refusal):
                raise
            exchange.refusal = refusal
        if (refused := exchange.refusal) and not exchange.answered:
            answer = (
                PlainTextResponse(str(refused), refused.status) if is_browser(headers) else refused.response()
            )
            await answer(scope, receive, send)

    async def _check_user(self, scope: Scope) -> None:
        client, server = scope.get("client"), scope.get("server")
        # Asking the system takes milliseconds. The requests of one connection share one address object, while
        # an equal address may be a later connection, of another user.
        if any(client is each for each in self._admitted):
            return
        if not (client and server and await run_in_threadpool(is_own_or_root, tuple(client), tuple(server))):
            raise Refusal(
                403,
                "without a login this server answers only the user who started it: "
                "to share it, start it with --login-file",
            )
        self._admitted.append(client)

    def _check_source(self, method: str, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        try:
            local = is_loopback(urlsplit(f"//{host}").hostname or "")
            origin = urlsplit(headers.get("origin", f"//{host}")).netloc.lower()
        except ValueError:
            raise Refusal(400, "the Host or Origin header is malformed") from None
        if self._owner_only and not local:
            raise Refusal(403, "without a login this server answers only as localhost or 127.0.0.1")
        # An image or a script is fetched with no Origin. A link from elsewhere may still open the page.
        embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not (
            method == "GET" and headers.get("sec-fetch-dest") == "document"
        )
        if origin != host or embedded:
            raise Refusal(403, "this server does not answer other web pages")


class _Exchange:
    """Counts the body as it comes, since a chunked one states no length."""

    def __init__(self, path: str, receive: Receive, send: Send) -> None:
        self._limit = _BODY_LIMITS.get(path, limits.INPUT_FILE)
        self._receive, self._send = receive, send
        self._received_bytes = 0
        self.refusal: Refusal | None = None
        self.answered = False

    def check_size(self, size_bytes: int) -> None:
        try:
            self._limit.check(size_bytes, "the request")
        except InputError as error:
            self.refusal = Refusal(413, str(error))
            raise self.refusal from None

    async def receive(self) -> Message:
        message = await self._receive()
        self._received_bytes += len(message.get("body", b""))
        self.check_size(self._received_bytes)
        return message

    async def send(self, message: Message) -> None:
        if self.refusal:
            return
        if message["type"] == "http.response.start":
            self.answered = True
            MutableHeaders(scope=message)["content-security-policy"] = "frame-ancestors 'self'"
        await self._send(message)
