"""The addresses of the server: those of LibreTranslate's API, two for revising, and the page."""

import asyncio
import mimetypes
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.staticfiles import StaticFiles

from hf_dual import __version__
from hf_dual.data.languages import english_name, is_right_to_left
from hf_dual.errors import InputError
from hf_dual.serve.fields import (
    Check,
    Detect,
    Fields,
    Sentences,
    Suggest,
    Translate,
    TranslateFile,
    documented,
    read_fields,
)
from hf_dual.serve.guard import Guard, Policy, refusal
from hf_dual.serve.service import EXTENSIONS, Service

_PAGE = Path(__file__).parent / "page"
_ABOUT = 'The API of LibreTranslate, and two addresses for revising. An error is `{"error": message}`.'


def make_app(service: Service, policy: Policy) -> FastAPI:
    app = FastAPIOffline(title="hf_dual", version=__version__, description=_ABOUT, redoc_url=None)
    app.swagger_ui_parameters = {"validatorUrl": None}  # which is somebody else's site
    routes = service.routes
    first = next((routes.codes[source], routes.codes[target]) for source, target in routes.by_languages)

    async def answer(request: Request, model: type[Fields], work: Callable[[Fields], Awaitable[Any]]) -> Response:
        try:
            return JSONResponse(await _unless_abandoned(request, work(await read_fields(request, model, policy))))
        except InputError as error:
            return refusal(400, str(error))
        finally:
            await request.close()

    @app.post("/translate", openapi_extra=documented(Translate, first))
    async def translate(request: Request) -> Response:
        """Gives `translatedText`, shaped like `q`; with "auto" `detectedLanguage`; and if asked `alternatives`.

        If any text cannot be vouched for, `doubts` has a list of the reasons for each.
        """
        return await answer(request, Translate, service.translate)

    @app.post("/detect", openapi_extra=documented(Detect, first))
    async def detect(request: Request) -> Response:
        """Gives a list of `language` and `confidence`, from 0 to 100. It knows only this server's languages."""
        return await answer(request, Detect, lambda fields: service.detect(fields.q))

    @app.post("/translate_file", openapi_extra=documented(TranslateFile, first))
    async def translate_file(request: Request) -> Response:
        """Gives `translatedFileUrl`, the passages to check as `doubts`, and `notes` on the whole file."""

        async def work(fields: TranslateFile) -> dict[str, Any]:
            token, findings = await service.translate_file(fields)
            return {"translatedFileUrl": str(request.url_for("download_file", token=token))} | findings

        return await answer(request, TranslateFile, work)

    @app.post("/suggest", openapi_extra=documented(Suggest, first))
    async def suggest(request: Request) -> Response:
        """Saves `s` as the translation of `q`, if the server has a file for corrections."""
        return await answer(request, Suggest, service.suggest)

    @app.get("/download_file/{token}")
    async def download_file(token: str) -> Response:
        """A translated document, for half an hour."""
        name, content = service.downloads.get(token)
        disposition = f"attachment; filename*=utf-8''{quote(name, safe='')}"
        return Response(content, headers={"Content-Disposition": disposition}, media_type="application/octet-stream")

    @app.post("/sentences", openapi_extra=documented(Sentences, first))
    async def sentences(request: Request) -> Response:
        """Gives the translation as `parts`: text that is copied, and each sentence with its `translations`."""
        return await answer(request, Sentences, service.sentences)

    @app.post("/check", openapi_extra=documented(Check, first))
    async def check(request: Request) -> Response:
        """Gives for each translation what `hf-dual check` does, the words of both sides, and a `backTranslation`."""
        return await answer(request, Check, lambda fields: service.check(fields, policy.char_limit))

    @app.get("/languages")
    async def languages() -> list[dict[str, Any]]:
        """Each language's `code`, `name`, `targets` and the `direction` of its script."""
        return [
            {
                "code": code,
                "name": english_name(code),
                "targets": [routes.codes[target] for target in routes.targets(key)],
                "direction": "rtl" if is_right_to_left(code) else "ltr",
            }
            for key, code in routes.codes.items()
        ]

    @app.get("/frontend/settings")
    async def settings() -> dict[str, Any]:
        """The limits, and the languages that a page starts with."""
        source, target = ({"code": code, "name": english_name(code)} for code in first)
        return {
            "charLimit": policy.char_limit,
            "fileLimit": policy.file_limit * 2**20,
            "frontendTimeout": 300,
            "apiKeys": bool(policy.api_key),
            "keyRequired": bool(policy.api_key),
            "suggestions": bool(service.corrections),
            "filesTranslation": True,
            "supportedFilesFormat": EXTENSIONS,
            "language": {"source": source, "target": target},
        }

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        return refusal(error.status_code, error.detail)

    for suffix, kind in {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}.items():
        mimetypes.add_type(kind, suffix)  # Windows may know them as plain text, which no browser runs
    app.mount("/page", StaticFiles(directory=_PAGE))
    app.add_middleware(Guard, policy=policy)
    if policy.origins:
        app.add_middleware(CORSMiddleware, allow_origins=policy.origins, allow_methods=["GET", "POST"])
    return app


async def _unless_abandoned(request: Request, work: Awaitable[Any]) -> Any:
    """The body has been read, so the next message can only say that the client has left."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
