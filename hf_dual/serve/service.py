"""From the fields of a request to its reply."""

import asyncio
import re
from collections.abc import Awaitable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import PureWindowsPath
from typing import Any, NamedTuple, TypeVar

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from hf_dual.check.reasons import reasons
from hf_dual.data.mixing import evenly_spaced
from hf_dual.data.spans import CODE
from hf_dual.data.whole import LINE_END
from hf_dual.documents.formats import FORMATS
from hf_dual.errors import InputError
from hf_dual.serve.corrections import Correction, Corrections
from hf_dual.serve.documents import Download, Downloads, passages_to_check, translated_document
from hf_dual.serve.fields import Between, Check, Sentences, Suggest, Translate, TranslateFile
from hf_dual.serve.routes import Detection, Route, Routes
from hf_dual.serve.scheduler import Scheduler, Task
from hf_dual.text.layout import Layout
from hf_dual.text.passages import Passage
from hf_dual.text.sentence_translator import SentenceTranslation
from hf_dual.text.translator import LineTranslation, LineTranslator, Plan

Outcome = TypeVar("Outcome")

EXTENSIONS = sorted(f".{name}" for name in FORMATS if name != "text")
_FILES, _HTML_TEXTS, _HTML_OF_ONE = 4, 32, 8  # that are at work at once; the last is of one request
_TAG = re.compile(r"<[^<>]*>")
_WEBLATE_PROBE = ["test"], "en", "de"  # which its settings form sends, whatever languages the server has


class _Ranked(NamedTuple):
    texts: list[str]  # the translations of one text, best first
    doubts: list[str]


class Service:
    def __init__(self, routes: Routes, corrections: Corrections | None = None) -> None:
        self.corrections, self._saving = corrections, asyncio.Lock()
        for correction in corrections.read() if corrections else ():
            if route := routes.by_languages.get((correction.languages[0].lower(), correction.languages[1].lower())):
                route.remember(correction.source, correction.target)
        self.routes, self.scheduler, self.downloads, self._files = routes, Scheduler(), Downloads(), 0
        self._file_threads, self._html_threads = ThreadPoolExecutor(_FILES), ThreadPoolExecutor(_HTML_TEXTS)

    def close(self) -> None:
        for threads in (self._file_threads, self._html_threads):
            threads.shutdown()
        self.scheduler.close()

    def warm_up(self) -> None:
        """So that no user waits for a conversion or a phrase table, and a damaged one stops the server now."""
        for route in self.routes.by_languages.values():
            self.scheduler.submit(route.translated(["a"])).result()

    async def detect(self, text: str) -> list[dict[str, Any]]:
        (ranked,) = await self._run(self.routes.detected([text]))
        return [self._detection(detection) for detection in ranked if detection.confidence >= 1]

    async def translate(self, fields: Translate) -> dict[str, Any]:
        texts, is_html = fields.texts(), fields.format == "html"
        ranked, routes, detections = [_Ranked([text], []) for text in texts], list[Route | None](), None
        if (texts, fields.source, fields.target) == _WEBLATE_PROBE and not self.routes.translates("en", "de"):
            ranked = [_Ranked(texts, ["this server does not translate from en into de"])]
        else:
            words = [_TAG.sub(" ", text) for text in texts] if is_html else texts
            routes, detections = await self._routes(fields, words)
        for route in dict.fromkeys(filter(None, routes)):
            own = [index for index, chosen in enumerate(routes) if chosen is route]
            some = [texts[index] for index in own]
            work = self._html(route, some) if is_html else self._run(_ranked(route, some, fields.alternatives))
            for index, found in zip(own, await work, strict=True):
                ranked[index] = found
        reply: dict[str, list[Any]] = {"translatedText": [found.texts[0] for found in ranked]}
        if any(found.doubts for found in ranked):
            reply["doubts"] = [found.doubts for found in ranked]
        if detections is not None:
            reply["detectedLanguage"] = detections
        if fields.alternatives:
            reply["alternatives"] = [found.texts[1:] for found in ranked]
        return reply if isinstance(fields.q, list) else {name: values[0] for name, values in reply.items()}

    async def sentences(self, fields: Sentences) -> dict[str, Any]:
        (route,), detections = await self._routes(fields, [fields.q])
        lines = LINE_END.split(fields.q)
        parts: list[Any] = [fields.q]
        if route:
            translator, planned = await self._run(route.planned(lines, alternatives=fields.alternatives))
            by_line = (_parts(translator, line, *own) for line, own in zip(lines, planned, strict=True))
            parts = [part for own in by_line for part in ("\n", *own) if part][1:]
        return {"parts": parts} | ({"detectedLanguage": detections[0]} if detections else {})

    async def suggest(self, fields: Suggest) -> dict[str, bool]:
        if not self.corrections:
            raise HTTPException(403, "Suggestions are disabled on this server. See --corrections.")
        route = self._named_route(fields)
        sources, targets = ([line.strip() for line in LINE_END.split(text) if line.strip()] for text in fields.texts())
        if not sources or len(sources) != len(targets):
            raise InputError("Give a text as q and its translation as s, with as many lines.")
        found = [Correction(route.languages, *row) for row in zip(sources, targets, strict=True)]

        async def save(corrections: Corrections) -> None:
            async with self._saving:  # so that the file and the memory have the same order
                await asyncio.to_thread(corrections.append, found)
                for correction in found:
                    route.remember(correction.source, correction.target)

        await asyncio.shield(save(self.corrections))  # whether or not the client waits
        return {"success": True}

    async def check(self, fields: Check, char_limit: int) -> list[dict[str, Any]]:
        most = 3 * max(char_limit, sum(map(len, fields.q)))
        if len(fields.q) != len(fields.translations) or sum(map(len, fields.translations)) > most:
            raise InputError(f"Give one translation for each sentence of q, of {most:,} characters in all.")
        route = self._named_route(fields)
        back = self.routes.by_languages[route.languages[1].lower(), route.languages[0].lower()]
        findings = await self._run(route.checked(list(zip(fields.q, fields.translations, strict=True))))
        returned = await self._run(_ranked(back, fields.translations, 0))
        return [
            finding.as_json()
            | {"source": finding.source, "translation": finding.translation, "backTranslation": texts[0]}
            | {"reasons": [*reasons(finding).values()]}
            for finding, (texts, _) in zip(findings, returned, strict=True)
        ]

    async def translate_file(self, fields: TranslateFile) -> tuple[str, dict[str, Any]]:
        """The name under which it can be downloaded, and what the user should know of it."""
        if not isinstance(fields.file, UploadFile):
            raise InputError("Invalid request: send the document as the file of a multipart form.")
        path = PureWindowsPath("".join(filter(str.isprintable, fields.file.filename or "")))  # either kind of slash
        if (suffix := path.suffix.lower()) not in EXTENSIONS:
            raise InputError(f"{path.name} is in no format that is supported. Those are {', '.join(EXTENSIONS)}.")
        route, data = self._named_route(fields), await fields.file.read()
        self.downloads.check_room()
        if self._files >= _FILES:
            raise HTTPException(503, f"The server is busy with {_FILES} documents. Try again soon.")
        self._files += 1
        try:
            content, passages, notes = await translated_document(
                data, FORMATS[suffix[1:]], path.name, route, self.scheduler, self._file_threads
            )
            rows = [*dict.fromkeys(row for passage in passages for row in passage.sentences)]
            findings = await self._run(route.checked(rows)) if fields.check and rows else []
        finally:
            self._files -= 1
        token = self.downloads.keep(Download(f"{path.stem[:100]}.{route.languages[1]}{suffix}", content), suffix)
        flagged = {row: [*reasons(finding).values()] for row, finding in zip(rows, findings, strict=False)}
        reply: dict[str, Any] = {"doubts": passages_to_check(passages, flagged), "notes": notes}
        reply["isChanged"] = any(passage.is_changed for passage in passages)
        with suppress(InputError):  # not every server can tell its languages apart
            sample = CODE.sub("", " ".join(source for source, _ in evenly_spaced(rows, 5)))
            reply |= {"detectedLanguage": (await self.detect(sample))[0]} if sample else {}
        return token, reply

    def _run(self, task: Task[Outcome]) -> Awaitable[Outcome]:
        return asyncio.wrap_future(self.scheduler.submit(task))

    async def _routes(self, fields: Between, texts: list[str]) -> tuple[list[Route | None], list[Any] | None]:
        """For each text. With "auto", also what was detected."""
        target = self.routes.code(fields.target)
        if fields.source.lower() != "auto":
            return [self.routes.route(self.routes.code(fields.source), target)] * len(texts), None
        found = [ranked[0] for ranked in await self._run(self.routes.detected(texts, target))]
        return [self.routes.route(detection.language, target) for detection in found], list(map(self._detection, found))

    def _named_route(self, fields: Between) -> Route:
        """Here "auto" needs no detection: it is the one language that is translated into the target."""
        target = self.routes.code(fields.target)
        sources = self.routes.targets(target) if fields.source.lower() == "auto" else [self.routes.code(fields.source)]
        if len(sources) > 1:
            raise InputError(f"Name the source language, which may be {' or '.join(sources)}.")
        if not (route := self.routes.route(sources[0], target)):
            raise InputError("The source and the target language are the same.")
        return route

    def _detection(self, found: Detection) -> dict[str, Any]:
        return {"confidence": found.confidence, "language": self.routes.codes[found.language]}

    async def _html(self, route: Route, texts: list[str]) -> list[_Ranked]:
        """The byte-order mark overrules any encoding that the text declares."""
        room = asyncio.Semaphore(_HTML_OF_ONE)

        async def one(text: str) -> _Ranked:
            async with room:
                data = text.encode("utf-8-sig")
                content, passages, _ = await translated_document(
                    data, "html", "q", route, self.scheduler, self._html_threads
                )
            return _Ranked([content.decode("utf-8-sig")], _doubts(passages))

        tasks = [asyncio.ensure_future(one(text)) for text in texts]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()


def _ranked(route: Route, texts: Sequence[str], alternatives: int) -> Task[list[_Ranked]]:
    """Each text's translations, best first, with its own line ends. The n-th has the n-th of each line, if it can."""
    by_text = [LINE_END.split(text) for text in texts]
    results = iter((yield from route.translated([line for lines in by_text for line in lines], alternatives)))
    found = []
    for text, lines in zip(texts, by_text, strict=True):
        own = list(zip(islice(results, len(lines)), [*LINE_END.findall(text), ""], strict=True))
        versions = (
            "".join(result.ranked[rank if rank < len(result.ranked) else 0].text + end for result, end in own)
            for rank in range(max(len(result.ranked) for result, _ in own))
        )
        found.append(_Ranked(list(dict.fromkeys(versions)), _doubts(result for result, _ in own)))
    return found


def _doubts(parts: Iterable[LineTranslation | Passage]) -> list[str]:
    return sorted({str(doubt) for part in parts for doubt in part.doubts})


def _parts(translator: LineTranslator, line: str, plan: Plan, translations: list[SentenceTranslation]) -> list[Any]:
    """Of a line: text that is copied, and between that its sentences. A message with branches counts as one."""
    if not isinstance(plan, Layout):
        whole = translator.joined(plan, translations)
        ranked, doubts = [candidate.text for candidate in whole.ranked], _doubts([whole])
        return [{"source": line, "translations": ranked, "doubts": doubts, "fromMemory": whole.is_from_memory}]
    texts = [[candidate.text for candidate in own.candidates] for own in translations]
    first, *gaps = plan.gaps([own[0] for own in texts])
    parts: list[Any] = [first]
    for sentence, own, ranked, gap in zip(plan.sentences, translations, texts, gaps, strict=True):
        doubts = sorted(map(str, own.doubts))
        parts += (
            {"source": sentence.raw, "translations": ranked, "doubts": doubts, "fromMemory": own.is_from_memory},
            gap,
        )
    return parts
