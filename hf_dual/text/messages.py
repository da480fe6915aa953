"""The syntax of a program's message that makes it several texts, or that splits a word.

That is ICU's plurals and selections, as in "You have {n, plural, one {# file} other {# files}}", and the mark of a
menu's access key. Placeholders, plural bars and light markup leave the text as it is, so `data.spans` finds them.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from typing import NamedTuple

from hf_dual.data.access_keys import split_access_key
from hf_dual.data.spans import CODE, Role
from hf_dual.text.layout import Layout
from hf_dual.text.sentence import Sentence

_CHOICE = re.compile(r"\{\s*[\w.]+\s*,\s*(plural|selectordinal|select)\s*,(?:\s*offset:\s*\d+)?")
_BRANCH, _END = re.compile(r"\s*[^\s{}]+\s*\{"), re.compile(r"\s*\}")
_SYNTAX = re.compile(r"''|'[{}](?:[^']|'')*+'|\{\{[^{}]*\}\}|[{}#]")
_ARGUMENT = re.compile(r"\{[^{}]*\}")
_APOSTROPHE = re.compile(r"'(?=[{}#]|$)")  # it would quote what follows
_FIRST_CODE, _DEEPEST = 10**7, 20  # a number beyond those of a document's codes; and choices within choices


class _NotIcuError(Exception):
    pass


@dataclass
class _Branch:
    """A text that is translated by itself, with a code for each piece of syntax."""

    raw: str
    line: str
    codes: dict[str, list["str | _Branch"]] = field(default_factory=dict)  # what each stands for
    is_icu: bool = True
    is_plural: bool = False

    def walk(self) -> Iterator["_Branch"]:
        yield self
        for parts in self.codes.values():
            for part in parts:
                yield from part.walk() if isinstance(part, _Branch) else ()

    def written(self, translations: Iterator[str]) -> str:
        """It takes its own translation and those of its branches, in the order of `walk`."""
        text = next(translations)
        pieces = {
            code: "".join(part if isinstance(part, str) else part.written(translations) for part in parts)
            for code, parts in self.codes.items()
        }
        if text.strip() in ("", self.line.strip()) and all(piece in self.raw for piece in pieces.values()):
            return self.raw
        if self.is_icu:
            text = _APOSTROPHE.sub("’", re.sub("'(?=\ufdd0)", "’", text)).replace("#", "'#'" if self.is_plural else "#")
        return CODE.sub(lambda code: pieces.get(code[0], code[0]), text)


class MessageLayout(NamedTuple):
    """As a `Layout`, for all the texts of a message."""

    root: _Branch
    layouts: list[Layout]

    @property
    def sentences(self) -> list[Sentence]:
        return [sentence for layout in self.layouts for sentence in layout.sentences]

    def filled(self, translations: Sequence[str]) -> str:
        waiting = iter(translations)
        return self.root.written(layout.filled([*islice(waiting, len(layout.sentences))]) for layout in self.layouts)


def lay_out_message(
    text: str, lay_out: Callable[[str], Layout], is_word: Callable[[str], bool] | None
) -> Layout | MessageLayout | None:
    """None if its choices are nested too deeply.

    With `is_word`, the text may be a menu's entry. Its access key then becomes the translation's first letter.
    """
    names = (f"\ufdd0{Role.WORD.value}{number}\ufdd1" for number in count(_FIRST_CODE))
    try:
        root, end = _read(text, 0, False, names, _DEEPEST) if _CHOICE.search(text) else (None, len(text))
    except _NotIcuError:
        root, end = None, len(text)
    except RecursionError:
        return None
    if not root and is_word and (found := split_access_key(text, is_word)):
        code = f"\ufdd0{Role.BREAK.value}{_FIRST_CODE}\ufdd1"
        root = _Branch(text, code + found[1], {code: [found[0]]}, is_icu=False)
    if not root or end < len(text):
        return lay_out(text)
    return MessageLayout(root, [lay_out(branch.line) for branch in root.walk()])


def _read(text: str, start: int, is_plural: bool, names: Iterator[str], room: int) -> tuple[_Branch, int]:
    """One message, up to the end of the text or of its branch, and that place."""
    branch, done = _Branch("", "", is_plural=is_plural), start
    while (found := _SYNTAX.search(text, done)) and found[0] != "}":
        branch.line += text[done : found.start()]
        parts, done = list[str | _Branch]([found[0]]), found.end()
        if found[0] == "''" or (found[0] == "#" and not is_plural):
            branch.line += found[0][0]
            continue
        if choice := _CHOICE.match(text, found.start()):
            if not room:
                raise RecursionError
            parts, done = [choice[0]], choice.end()
            while selector := _BRANCH.match(text, done):
                inner, end = _read(text, selector.end(), is_plural or choice[1] != "select", names, room - 1)
                parts, done = [*parts, selector[0], inner, "}"], end + 1
            if done > len(text) or not (closing := _END.match(text, done)):
                raise _NotIcuError
            parts, done = [*parts, closing[0]], closing.end()
        elif found[0] == "{":
            if not (argument := _ARGUMENT.match(text, found.start())):
                raise _NotIcuError
            parts, done = [argument[0]], argument.end()
        branch.line += (name := next(names))
        branch.codes[name] = parts
    end = found.start() if found else len(text)
    branch.raw, branch.line = text[start:end], branch.line + text[done:end]
    return branch, end
