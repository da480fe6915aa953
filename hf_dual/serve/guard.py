"""What every request passes first: who may ask, how much, and a log that holds nobody's text."""

import asyncio
import ipaddress
import logging
import time
import traceback
from dataclasses import dataclass, field
from typing import Any

from starlette.datastructures import URL, Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

logger = logging.getLogger(__name__)

_BYTES_PER_CHARACTER, _FIELD_BYTES = 12, 2**16  # a character as JSON or a form may spell it; and all other fields
_READING_SECONDS = 120  # for a whole body
_OWN_ONLY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_SWAGGER = _OWN_ONLY + "; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"


@dataclass(frozen=True)
class Policy:
    api_key: str | None = None
    is_private: bool = True  # whether only this machine's names reach it, as they must where there is no key
    origins: list[str] = field(default_factory=list)  # other sites that may call it
    char_limit: int = 10_000
    file_limit: int = 20  # in megabytes
    queue_limit: int = 128


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status, {"Retry-After": "1"} if status == 503 else None)


class Guard:
    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self.app, self.policy, self.at_work = app, policy, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, statuses, is_work = time.perf_counter(), list[int](), scope["method"] == "POST"

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                statuses.append(message["status"])
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = _SWAGGER if scope["path"] == "/docs" else _OWN_ONLY
                headers.update({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})
            await send(message)

        self.at_work += is_work
        try:
            self._check(scope, is_work)
            await self.app(scope, self._limited(scope, receive), sending)
        except ClientDisconnect:
            pass  # it is logged as 499, as nginx does
        except HTTPException as error:
            await refusal(error.status_code, error.detail)(scope, receive, sending)
        except Exception as error:  # whose message may quote the text
            logger.error(f"Unexpected {type(error).__name__} at\n{''.join(traceback.format_tb(error.__traceback__))}")
            if not statuses:
                await refusal(500, "The server failed on this request. Its log says where.")(scope, receive, sending)
        finally:
            self.at_work -= is_work
        # The route's pattern, since a path or a query may hold text, a key or the name of a download.
        pattern = getattr(scope.get("route"), "path", "(other)")
        logger.info(f"{pattern} {statuses[0] if statuses else 499} {1000 * (time.perf_counter() - started):.0f} ms")

    def _check(self, scope: Scope, is_work: bool) -> None:
        """Another site can make a browser send a form, or point a name of its own at this machine."""
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "localhost"), headers.get("origin", "")
        if self.policy.is_private and not is_loopback(_host_name(host)):
            raise HTTPException(403, "Without a key, this server answers only as localhost. See --api_key.")
        is_own = origin.partition("://")[2] == host or headers.get("sec-fetch-site") == "same-origin"
        if origin.startswith(("http", "null")) and not (is_own or {origin, "*"} & {*self.policy.origins}):
            raise HTTPException(403, "Other sites may not call this server. See --allow_origin.")
        if is_work and self.at_work > self.policy.queue_limit:
            raise HTTPException(503, f"The server is busy with {self.policy.queue_limit} requests. Try again soon.")

    def _limited(self, scope: Scope, receive: Receive) -> Receive:
        """It counts what arrives, since a body need not state its size."""
        policy, is_file = self.policy, scope["path"] == "/translate_file"
        room = _FIELD_BYTES + (policy.file_limit * 2**20 if is_file else 2 * _BYTES_PER_CHARACTER * policy.char_limit)
        limit = f"{policy.file_limit} MB" if is_file else f"{policy.char_limit:,} characters"
        too_large = 413 if is_file else 400, f"The request exceeds the limit of {limit}."
        if int(Headers(scope=scope).get("content-length", 0)) > room:
            raise HTTPException(*too_large)
        deadline: Any = asyncio.get_running_loop().time() + _READING_SECONDS

        async def receiving() -> Message:
            nonlocal room, deadline
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"The request did not arrive within {_READING_SECONDS} seconds.") from None
            if (room := room - len(message.get("body", b""))) < 0:
                raise HTTPException(*too_large)
            deadline = deadline if message.get("more_body") else None
            return message

        return receiving


def _host_name(header: str) -> str:
    try:
        return URL(f"//{header}").hostname or ""
    except ValueError:
        return ""
