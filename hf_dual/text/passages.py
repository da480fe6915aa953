"""A passage of a document: its text, and codes in place of all that is the format's own.

A code goes through the line translator as a few noncharacters, which no text has and no model can write. So a format
gets back its own codes, each once, and between them nothing but text.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import regex

from hf_dual.data.request import NO_CONTEXT, Context, SentencePair
from hf_dual.data.spans import CODE, Role

_RESERVED = regex.compile("[\ufdd0\ufdd1]")


@dataclass(eq=False)
class Code:
    role: Role
    value: Any  # whatever the format needs to write it
    partner: "Code | None" = None
    shown: str = ""  # what a reader sees of one that stands for a word


@dataclass(eq=False)
class Passage:
    """A format adds the parts in order. After `fill` they are those of the translation."""

    place: int | str  # for messages: mostly its line
    has_markup: bool = False  # whether its text may hold tags and entities of its own, as a program's messages do
    context: Context = NO_CONTEXT
    is_label: bool = False  # whether it may be a menu's entry, with an access key
    parts: list[str | Code] = field(default_factory=list)
    is_changed: bool = False
    doubts: set[str] = field(default_factory=set)
    sentences: list[SentencePair] = field(default_factory=list)  # each with its translation
    is_from_memory: bool = False  # whether all of its translation is from the memory
    notes: list[str] = field(default_factory=list)  # for a reviser, where the format has room for them
    _open: dict[Hashable, list[Code]] = field(default_factory=dict)
    _nested: dict[Code, None] = field(default_factory=dict)  # the open codes, from the outermost

    def add(self, text: str) -> Self:
        if text := _RESERVED.sub("\ufffd", text):
            self.parts.append(text)
        return self

    def add_code(self, role: Role, value: Any, shown: str = "") -> Code:
        self.parts.append(code := Code(role, value, shown=shown if role is Role.WORD else ""))
        return code

    def open(self, key: Hashable, value: Any, alone: Role = Role.BREAK) -> None:
        """`alone` is its role if it is never closed, or does not nest with the others."""
        self._open.setdefault(key, []).append(code := self.add_code(alone, value))
        self._nested[code] = None

    def close(self, key: Hashable, value: Any, alone: Role = Role.BREAK) -> None:
        closing = self.add_code(alone, value)
        if not self._open.get(key) or (opening := self._open[key].pop()) not in self._nested:
            return
        if alone is Role.SILENT and next(reversed(self._nested)) is not opening:  # a range gives way to an element
            del self._nested[opening]
            return
        while self._nested.popitem()[0] is not opening:
            pass
        opening.role, closing.role, closing.partner = Role.OPEN, Role.CLOSE, opening

    @property
    def text(self) -> str:
        """Without its codes."""
        return "".join(part for part in self.parts if isinstance(part, str))

    @property
    def prose(self) -> str:
        """As a reader sees it, with a new line wherever no sentence goes on."""
        return "".join(
            part if isinstance(part, str) else "\n" if part.role is Role.BREAK else part.shown for part in self.parts
        )

    @property
    def codes(self) -> list[Code]:
        return [part for part in self.parts if isinstance(part, Code)]

    def as_line(self) -> str:
        names = self._names()
        return "".join(part if isinstance(part, str) else names[part] for part in self.parts)

    def fill(self, line: str) -> None:
        if line == self.as_line() or not line:
            return
        codes = {name: code for code, name in self._names().items()}
        silent = (code for code in codes.values() if code.role is Role.SILENT)  # which keep their order

        def parts() -> Iterator[str | Code]:
            done = 0
            for found in CODE.finditer(line):
                yield line[done : found.start()]
                yield next(silent) if codes[found[0]].role is Role.SILENT else codes[found[0]]
                done = found.end()
            yield line[done:]

        self.parts, self.is_changed = [part for part in parts() if part != ""], True

    def _names(self) -> dict[Code, str]:
        numbers = {code: number for number, code in enumerate(self.codes)}
        return {code: f"\ufdd0{code.role.value}{numbers[code.partner or code]}\ufdd1" for code in numbers}
