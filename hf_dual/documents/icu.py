"""ICU's message format, as in "You have {n, plural, one {# file} other {# files}}". Each branch is a passage."""

import re

from hf_dual.data.spans import Role
from hf_dual.documents.job import Splice
from hf_dual.text.passages import Passage

_CHOICE = re.compile(r"\{\s*[\w.]+\s*,\s*(plural|selectordinal|select)\s*,(?:\s*offset:\s*\d+)?")
_BRANCH, _END = re.compile(r"\s*[^\s{}]+\s*\{"), re.compile(r"\s*\}")
_SYNTAX = re.compile(r"''|'[{}](?:[^']|'')*+'|\{\{[^{}]*\}\}|[{}#]")
_ARGUMENT = re.compile(r"\{[^{}]*\}")
_APOSTROPHE = re.compile(r"'(?=[{}#]|$)")  # it would quote what follows


class _NotIcuError(Exception):
    pass


class Message:
    """Any text that is not ICU's has one passage, in which the line translator finds the placeholders."""

    def __init__(self, text: str, line: int) -> None:
        self.splice, self.passages, self.line = Splice(text), list[Passage](), line
        try:
            if not _CHOICE.search(text) or self._read(0, is_plural=False) < len(text):
                raise _NotIcuError
        except _NotIcuError:
            self.splice, self.passages = Splice(text), [Passage(line, has_markup=True).add(text)]
            self.splice.place(
                0, len(text), self.passages[0], lambda new: new if "'{" in text else new.replace("'{", "’{")
            )

    def _read(self, start: int, is_plural: bool) -> int:
        """One message, up to the end of the text or of its branch. Gives that place."""
        text, passage, done = self.splice.original, Passage(self.line, has_markup=True), start
        while (found := _SYNTAX.search(text, done)) and found[0] != "}":
            passage.add(text[done : found.start()])
            done = found.end()
            if found[0] == "''" or (found[0] == "#" and not is_plural):
                passage.add(found[0][0])
                continue
            if choice := _CHOICE.match(text, found.start()):
                done = self._branches(choice.end(), is_plural or choice[1] != "select")
            elif found[0] == "{":
                if not (argument := _ARGUMENT.match(text, found.start())):
                    raise _NotIcuError
                done = argument.end()
            passage.add_code(Role.WORD, (found.start(), done))
        end = found.start() if found else len(text)
        self.passages.append(passage.add(text[done:end]))
        sign = "'#'" if is_plural else "#"  # where it does not stand for the number
        self.splice.place(start, end, passage, lambda new: _APOSTROPHE.sub("’", new).replace("#", sign))
        return end

    def _branches(self, at: int, is_plural: bool) -> int:
        text = self.splice.original
        while branch := _BRANCH.match(text, at):
            at = self._read(branch.end(), is_plural) + 1
        if at > len(text) or not (end := _END.match(text, at)):
            raise _NotIcuError
        return end.end()
