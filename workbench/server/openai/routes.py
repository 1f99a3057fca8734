"""The HTTP side of the OpenAI API: its two kinds of completion, and its models."""

import asyncio
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import anyio
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from experiments.engine.settings import DEFAULT_MODEL
from experiments.errors import EXPECTED, InputError, one_line
from workbench.server.access.admission import Admission
from workbench.server.access.admitting_queue import AdmittingQueue
from workbench.server.openai.call import Call
from workbench.server.openai.chat import Chat, ChatRequest
from workbench.server.openai.completions import Completion, CompletionRequest
from workbench.server.refusals import Refusal

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class OpenAIRoutes:
    def __init__(self, queue: AdmittingQueue, admission: Admission) -> None:
        self._queue, self._admission = queue, admission
        # Calls that wait for their turn must not use up the threads that the pages share.
        self._waiting = anyio.CapacityLimiter(math.inf)
        self.open_calls = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.open_calls += 1
        try:
            await self._route(scope, receive, send)
        except (Refusal, *EXPECTED) as error:
            await _as_refusal(error).response()(scope, receive, send)
        finally:
            self.open_calls -= 1

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Not a query, since clients append to the address that they are given.
        path = re.fullmatch(r"/v1((?:/\w+=[^/]*)*)/?(.*)", scope["path"], re.DOTALL)
        assert path is not None
        settings = dict(re.findall(r"/(\w+)=([^/]*)", path[1]))
        match scope["method"], path[2].split("/", 1):
            case "POST", ["completions"]:
                await self._complete(Completion, settings, scope, receive, send)
            case "POST", ["chat", "completions"]:
                await self._complete(Chat, settings, scope, receive, send)
            case "GET", ["models"]:
                listed = await anyio.to_thread.run_sync(self._models)
                await JSONResponse({"object": "list", "data": list(listed.values())})(scope, receive, send)
            case "GET", ["models", name]:
                listed = await anyio.to_thread.run_sync(self._models)
                if name not in listed:
                    raise Refusal(404, f"the model {name!r:.200} is not listed", "model", "model_not_found")
                await JSONResponse(listed[name])(scope, receive, send)
            case _:
                routes = "POST /v1/completions, POST /v1/chat/completions and GET /v1/models"
                raise Refusal(404, f"this server answers {routes} only")

    def _models(self) -> dict[str, dict[str, Any]]:
        owners = {DEFAULT_MODEL: "hub"} | dict.fromkeys(self._admission.local_models(), "local")
        return {
            name: {"id": name, "object": "model", "created": 0, "owned_by": owner}
            for name, owner in owners.items()
        }

    async def _complete(
        self,
        kind: type[Completion | Chat],
        settings: dict[str, str],
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> None:
        body = await Request(scope, receive).body()
        completion = await anyio.to_thread.run_sync(lambda: kind(self._queue, body, settings))
        messages = completion.messages()
        watching = asyncio.create_task(_cancel_on_disconnect(completion.call, receive))
        try:
            # Nothing is sent before this, so that what the model refuses still gets its own status.
            first = await self._next(messages)
            if completion.request.stream:
                await self._stream(first, messages, send)
            else:
                await JSONResponse(first)(scope, receive, send)
        finally:
            watching.cancel()

    async def _next(self, messages: Iterator[dict[str, Any]]) -> dict[str, Any] | None:
        return await anyio.to_thread.run_sync(lambda: next(messages, None), limiter=self._waiting)

    async def _stream(self, chunk: dict[str, Any] | None, rest: Iterator[dict[str, Any]], send: Send) -> None:
        async def event(data: str, more: bool = True) -> None:
            await send(
                {"type": "http.response.body", "body": f"data: {data}\n\n".encode(), "more_body": more}
            )

        await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        try:
            while chunk is not None:
                await event(json.dumps(chunk))
                chunk = await self._next(rest)
        except (Refusal, *EXPECTED) as error:
            await event(json.dumps(_as_refusal(error).body()))
        await event("[DONE]", more=False)


async def _cancel_on_disconnect(call: Call, receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    await anyio.to_thread.run_sync(call.cancel)


def _as_refusal(error: Exception) -> Refusal:
    if not isinstance(error, Refusal):
        error = Refusal(400 if isinstance(error, InputError) else 500, one_line(error))
    if error.status == 400:
        # Our messages start with the name of the value at fault.
        first = re.split(r"\W", str(error), maxsplit=1)[0]
        param = "prompt" if first == "prompts" else first
        error.param = param if param in CompletionRequest.fields() | ChatRequest.fields() else None
    return error
