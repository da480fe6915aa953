"""Documents on the server. Each is taken apart in a thread of its own, and only its sentences go to the scheduler."""

import asyncio
import secrets
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

from hf_dual.data.request import SentencePair
from hf_dual.data.spans import CODE
from hf_dual.documents.translation import translated
from hf_dual.errors import InputError, without_flags
from hf_dual.serve.routes import Route
from hf_dual.serve.scheduler import Scheduler
from hf_dual.text.passages import Passage
from hf_dual.text.translator import Line, LineTranslation

MOST_CHARACTERS = 1_000_000  # of a document's prose
_QUOTED = 500  # characters of a passage
KEPT_SECONDS, _KEPT_BYTES, _KEPT_FILES = 1800, 2**28, 1000


class _Scheduled:
    """Stands in for a document's `LineTranslator`."""

    def __init__(self, route: Route, scheduler: Scheduler) -> None:
        self.route, self.scheduler, self.languages = route, scheduler, route.languages
        self.running: Future[list[LineTranslation]] = Future()
        self.is_abandoned = False

    def translate(self, lines: Sequence[Line]) -> list[LineTranslation]:
        self.running = self.scheduler.submit(self.route.translated(lines))
        if self.is_abandoned and self.running.cancel():
            raise CancelledError
        return self.running.result()


async def translated_document(
    data: bytes, format: str, name: str, route: Route, scheduler: Scheduler, threads: ThreadPoolExecutor
) -> tuple[bytes, list[Passage], list[str]]:
    """The new file, its passages, and notes on it as a whole."""
    translator, notes = _Scheduled(route, scheduler), list[str]()
    work = partial(translated, data, format, name, translator, most_characters=MOST_CHARACTERS, notes=notes)
    try:
        return *await asyncio.get_running_loop().run_in_executor(threads, work), notes
    except InputError as error:
        raise without_flags(error, "Save it in the encoding UTF-8, under the extension of its format.") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply.") from None
    finally:
        translator.is_abandoned = True
        translator.running.cancel()


def passages_to_check(passages: Sequence[Passage], reasons: dict[SentencePair, list[str]]) -> list[dict[str, Any]]:
    """Each with the words that it is about. `reasons` has the checker's, for the sentences that it has flagged."""
    found = []
    for passage in passages:
        flagged = [row for row in passage.sentences if reasons.get(row)]
        doubts = [*sorted(map(str, passage.doubts)), *(reason for row in flagged for reason in reasons[row])]
        if doubts:
            quoted = passage.sentences if passage.doubts else flagged
            source, translation = (CODE.sub("", " ".join(row[side] for row in quoted)) for side in (0, 1))
            entry = {"place": passage.place, "doubts": [*dict.fromkeys(doubts)]}
            found.append(entry | {"source": source[:_QUOTED], "translation": translation[:_QUOTED]})
    return found


class Download(NamedTuple):
    name: str
    content: bytes


class Downloads:
    """Translated files. They lie in memory alone, under names that nobody can guess, until they expire."""

    def __init__(self) -> None:
        self._files: dict[str, Download] = {}

    def check_room(self) -> None:
        if len(self._files) >= _KEPT_FILES or sum(len(kept.content) for kept in self._files.values()) >= _KEPT_BYTES:
            raise HTTPException(503, "The server holds too many translated files. Try again when some have expired.")

    def keep(self, download: Download, suffix: str) -> str:
        self._files[token := secrets.token_hex(16) + suffix] = download
        asyncio.get_running_loop().call_later(KEPT_SECONDS, self._files.pop, token)
        return token

    def get(self, token: str) -> Download:
        if token not in self._files:
            raise HTTPException(404, f"There is no such file. A translation is kept for {KEPT_SECONDS // 60} minutes.")
        return self._files[token]
