"""Errors as HTTP responses, in OpenAI's form on every route."""

from typing import Any

from starlette.datastructures import Headers
from starlette.responses import JSONResponse


def is_browser(headers: Headers) -> bool:
    """Whether a person will see the answer as it is."""
    return "text/html" in headers.get("accept", "")


class Refusal(Exception):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        message = str(self).encode(errors="replace").decode()
        return {"error": {"message": message, "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> JSONResponse:
        # OpenAI's clients would send it twice more, and each attempt is an experiment.
        return JSONResponse(self.body(), self.status, {"x-should-retry": "false"})
