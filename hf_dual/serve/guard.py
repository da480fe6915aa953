"""What every request passes first: who may ask, how much, and a log that holds nobody's text."""

import asyncio
import ipaddress
import logging
import time
import traceback
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from starlette.datastructures import URL, Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

logger = logging.getLogger(__name__)

_BYTES_PER_CHARACTER, _FIELD_BYTES = 12, 2**16  # a character as JSON or a form may spell it; and all other fields
FULL_TEXTS = 25  # of the longest kind, that fit into one request; Weblate sends 20 at once
# A proxy adds one of these. nginx does only if it is told to, but unless it is told otherwise it speaks HTTP/1.0.
_FORWARDED = ("forwarded", "x-forwarded-", "x-real-ip", "x-original-", "via", "cf-connecting-ip", "true-client-ip")
_READING_SECONDS = 120  # for a whole body
_FEWEST_SENDING = 128  # requests that may be incomplete at once, however short the queue is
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
        self.app, self.policy = app, policy
        # A key may come in the body. So a request takes a place only once that is complete, and until then it waits
        # among the others that are being sent, with the one that has been silent longest first.
        self._at_work, self._sending = set[int](), dict[int, asyncio.Timeout]()
        self._numbers = count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, statuses, number = time.perf_counter(), list[int](), next(self._numbers)

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                statuses.append(message["status"])
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = _SWAGGER if scope["path"] == "/docs" else _OWN_ONLY
                headers.update({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})
            await send(message)

        try:
            self._check(scope)
            await self.app(scope, self._limited(scope, receive, number), sending)
        except ClientDisconnect:
            pass  # it is logged as 499, as nginx does
        except HTTPException as error:
            await refusal(error.status_code, error.detail)(scope, receive, sending)
        except Exception as error:  # whose message may quote the text
            logger.error(f"Unexpected {type(error).__name__} at\n{''.join(traceback.format_tb(error.__traceback__))}")
            if not statuses:
                await refusal(500, "The server failed on this request. Its log says where.")(scope, receive, sending)
        finally:
            self._at_work.discard(number)
        # The route's pattern, since a path or a query may hold text, a key or the name of a download.
        pattern = getattr(scope.get("route"), "path", "(other)")
        logger.info(f"{pattern} {statuses[0] if statuses else 499} {1000 * (time.perf_counter() - started):.0f} ms")

    def _check(self, scope: Scope) -> None:
        """Another site can make a browser send a form, or point a name of its own at this machine."""
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "localhost"), headers.get("origin", "")
        if self.policy.is_private and not is_loopback(_host_name(host)):
            raise HTTPException(403, "Without a key, this server answers only as localhost. See --api_key.")
        is_forwarded = scope["http_version"] == "1.0" or any(name.startswith(_FORWARDED) for name in headers)
        if self.policy.is_private and is_forwarded:
            raise HTTPException(403, "Without a key, this server answers no request through a proxy. See --api_key.")
        is_own = origin.partition("://")[2] == host or headers.get("sec-fetch-site") == "same-origin"
        if origin.startswith(("http", "null")) and not (is_own or {origin, "*"} & {*self.policy.origins}):
            raise HTTPException(403, "Other sites may not call this server. See --allow_origin.")

    def _limited(self, scope: Scope, receive: Receive, number: int) -> Receive:
        """It counts what arrives, since a body need not state its size."""
        policy, is_file = self.policy, scope["path"] == "/translate_file"
        characters = FULL_TEXTS * policy.char_limit
        room = _FIELD_BYTES + (policy.file_limit * 2**20 if is_file else _BYTES_PER_CHARACTER * characters)
        limit = f"{policy.file_limit} MB" if is_file else f"{characters:,} characters"
        too_large = 413 if is_file else 400, f"The request exceeds the limit of {limit}."
        if int(Headers(scope=scope).get("content-length", 0)) > room:
            raise HTTPException(*too_large)
        deadline: Any = asyncio.get_running_loop().time() + _READING_SECONDS

        async def receiving() -> Message:
            nonlocal room, deadline
            if deadline is None:  # it is complete, so only its client's leaving can follow
                return await receive()
            message = await self._next_part(receive, number, deadline)
            if (room := room - len(message.get("body", b""))) < 0:
                raise HTTPException(*too_large)
            if not message.get("more_body"):
                deadline = None
                self._admit(number)
            return message

        return receiving

    async def _next_part(self, receive: Receive, number: int, deadline: float) -> Message:
        if len(self._sending) >= max(_FEWEST_SENDING, self.policy.queue_limit):
            silent = self._sending.pop(next(iter(self._sending)))
            if not silent.expired():
                silent.reschedule(0)
        try:
            async with asyncio.timeout_at(deadline) as self._sending[number]:
                return await receive()
        except TimeoutError:
            raise HTTPException(408, "The request did not arrive in time.") from None
        finally:
            self._sending.pop(number, None)

    def _admit(self, number: int) -> None:
        if len(self._at_work) >= self.policy.queue_limit:
            raise HTTPException(503, f"The server is busy with {self.policy.queue_limit} requests. Try again soon.")
        self._at_work.add(number)


def _host_name(header: str) -> str:
    try:
        return URL(f"//{header}").hostname or ""
    except ValueError:
        return ""
