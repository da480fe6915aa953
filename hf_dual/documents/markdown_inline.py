"""The text of one paragraph, heading or cell of Markdown: from its tokens to passages, and back."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from hf_dual.data.spans import Kind, Role, SpanFinder, changed_between
from hf_dual.data.whole import Source
from hf_dual.documents import html
from hf_dual.documents.job import Splice, without_tags
from hf_dual.documents.markdown_sites import BREAK
from hf_dual.text.doubts import Doubt
from hf_dual.text.passages import Code, Passage

MAX_DEPTH = 100

_FINDER = SpanFinder()
# What common dialects add: a task's box, an alert, a container, a wiki link, an emoji's name and a heading's id.
_DIALECT = re.compile(
    r"(^\[[ xX]\]|^\[![A-Z]+\]|^(?::::+|!!!|\?\?\?) ?[\w-]*)|\[\[[^\[\]]+\]\]|(?<!\w):[a-z][\w+-]*:(?!\w)"
    rf"|({BREAK}| ?\{{:? *[#.][^{{}}]*\}}$)"
)
_OWN_LINE = re.compile(r"\s*(?::::|!!!|\?\?\?|\[![A-Z]+\]|\{[%:])")
_SPECIAL = re.compile(r"[\\`*\[\]<~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|\$(?!\d)|(?<!\S)#+$|!$")
_BLOCK_START = re.compile(r"(?m)^( *\d{1,9}(?=[.)](?: |$))| *(?=[-+](?: |$)|#{1,6}(?: |$)|>|[-=]+ *$))")
_TITLE = re.compile(r'\s"([^"\\&\n]+)"\s*\)$')


@cache
def parser() -> MarkdownIt:
    """Its inline tokens have their stretch of the content, which markdown-it does not keep by itself."""
    markdown = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH}).enable(["table", "strikethrough"])
    markdown.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    markdown.use(dollarmath_plugin, allow_labels=False, allow_space=False, allow_digits=False, double_inline=True)
    ruler = markdown.inline.ruler
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        if name not in ("text", "emphasis", "strikethrough"):
            ruler.at(name, partial(_locating, rule))
    return markdown


def _locating(rule: Callable[[StateInline, bool], bool], state: StateInline, silent: bool) -> bool:
    start, count = state.pos, len(state.tokens)
    if not rule(state, silent):
        return False
    if token := next((token for token in state.tokens[count:] if token.type != "text"), None):
        token.meta["stretch"] = start, state.pos
        if token.type in ("link_open", "image") and token.markup != "autolink":
            token.meta["label_end"] = state.md.helpers.parseLinkLabel(state, start + (token.type == "image"))
    return True


class Inline:
    def __init__(
        self, content: str, tokens: Sequence[Token], line: int, environment: dict[str, Any], is_paragraph: bool
    ) -> None:
        self.splice, self.line, self.environment, self.is_paragraph = Splice(content), line, environment, is_paragraph
        self.passages, self.shape = list[Passage](), _shape(tokens)
        self.main = self._passage(tokens, 0)

    def text(self) -> str:
        """Whether an asterisk is emphasis depends on its neighbours, so the result is parsed again."""
        if not self.main.is_changed:
            return self.splice.text()
        for is_careful in (False, True):
            text = _BLOCK_START.sub(r"\1\\", self._written(self.main, is_careful))
            blocks = (parser().parse if self.is_paragraph else parser().parseInline)(text, self.environment)
            inlines = [block.children or [] for block in blocks if block.type == "inline"]
            if len(blocks) == (3 if self.is_paragraph else 1) and inlines and _shape(inlines[0]) == self.shape:
                return text
        self.main.doubts.add(Doubt.UNFIT)
        return self.splice.original

    def _passage(self, tokens: Sequence[Token], offset: int) -> Passage:
        self.passages.append(passage := Passage(self.line))
        content, tails, index, starts_line = self.splice.original, list[tuple[int, int] | str](), 0, True
        while index < len(tokens):
            token, index = tokens[index], index + 1
            start, end = (offset + at for at in token.meta.get("stretch", (0, 0)))
            if token.type in ("text", "text_special"):
                _add_text(passage, token.content, starts_line)
            elif token.type == "hardbreak":
                passage.add_code(Role.BREAK, ("  " if content[start] == "\n" else "") + content[start:end])
            elif token.type == "softbreak":
                is_own = _OWN_LINE.match(content, end) or _OWN_LINE.match(content, content.rfind("\n", 0, start) + 1)
                passage.add_code(Role.BREAK, (start, end)) if is_own else passage.add(" ")
            elif token.markup == "autolink":
                passage.add_code(Role.WORD, (start, end), tokens[index].content)
                index += 2
            elif token.type == "link_open":
                passage.open("link", "[")
                tails.append(self._tail(start + 1, offset + token.meta["label_end"], end))
            elif token.type == "link_close":
                passage.close("link", tails.pop())
            elif token.type == "image":
                self._add_image(token, start, offset + token.meta["label_end"], end)
                passage.add_code(Role.POINT, (start, end))
            elif token.nesting:
                (passage.open if token.nesting > 0 else passage.close)(token.tag, token.markup)
            elif token.type == "html_inline":
                index = self._add_tag(passage, tokens, index, offset)
            else:
                passage.add_code(Role.POINT if token.type == "footnote_ref" else Role.WORD, (start, end), token.content)
            starts_line = token.type.endswith("break")
        html.join_raised(passage, self.splice)
        return passage

    def _tail(self, label: int, start: int, end: int) -> tuple[int, int] | str:
        """What follows a link's text. One whose text was also the name of its target now needs that name."""
        content = self.splice.original
        if content[start:end] in ("]", "][]"):
            return f"][{' '.join(content[label:start].split())}]"
        if title := _TITLE.search(content, start, end):
            self.passages.append(passage := Passage(self.line).add(title[1]))
            self.splice.place(*title.span(1), passage, partial(re.sub, r'["\\&]', r"\\\g<0>"))
        return start, end

    def _add_image(self, token: Token, start: int, label_end: int, end: int) -> None:
        description, tail = self._passage(token.children or [], start + 2), self._tail(start + 2, label_end, end)
        closing = Code(Role.CLOSE, tail)

        def render() -> str | None:
            return self._written(description, False) + self.splice.code(closing) if description.is_changed else None

        self.splice.edit(start + 2, end, render)

    def _add_tag(self, passage: Passage, tokens: Sequence[Token], index: int, offset: int) -> int:
        """Of the token before `index`. Gives the index after it, or after its whole element if that is kept."""
        start, end = (offset + at for at in tokens[index - 1].meta["stretch"])
        tag = html.events_of(Source(tokens[index - 1].content, ""), is_whole=False)[0]._replace(start=start)
        if tag.kind == "start" and html.is_kept(tag):
            for last in range(index, min(index + 100, len(tokens))):
                if tokens[last].type == "html_inline" and tokens[last].content.lower() == f"</{tag.value}>":
                    if sum(token.nesting for token in tokens[index:last]) == 0:
                        whole = start, offset + tokens[last].meta["stretch"][1]
                        passage.add_code(Role.WORD, whole, without_tags(self.splice.original[slice(*whole)]))
                        return last + 1
                    break
        self.passages += html.add_attributes(self.splice, tag, end, self.line)
        html.add_tag(passage, tag, (start, end))
        return index

    def _written(self, passage: Passage, is_careful: bool) -> str:
        """If `is_careful`, the letters outside an emphasis are entities, beside which its marks always count."""
        pieces = [self._escaped(part) if isinstance(part, str) else self.splice.code(part) for part in passage.parts]
        for at, part in enumerate(passage.parts if is_careful else ()):
            if isinstance(part, Code) and isinstance(part.value, str) and part.value[:1] in ("*", "_", "~"):
                beside, pattern = (at - 1, r"[^\W_]$") if part.role is Role.OPEN else (at + 1, r"^[^\W_]")
                if 0 <= beside < len(pieces):
                    pieces[beside] = re.sub(pattern, lambda letter: f"&#{ord(letter[0])};", pieces[beside])
        return "".join(pieces).strip(" ")

    def _escaped(self, text: str) -> str:
        """But for an address or a placeholder that the source has in just this spelling."""
        spans = [span for span in _FINDER.find(text, has_markup=False) if span.kind is Kind.WORD]
        spans = [
            span
            for span in spans
            if text[span.start] not in "<&`" and text[span.start : span.end] in self.splice.original
        ]
        return changed_between(text, spans, partial(_SPECIAL.sub, r"\\\g<0>"))


def _add_text(passage: Passage, text: str, starts_line: bool) -> None:
    done, text = 0, text.replace("\n", " ")
    for found in _DIALECT.finditer(text):
        if starts_line or not found[1]:
            passage.add(text[done : found.start()]).add_code(
                Role.BREAK if found[1] or found[2] else Role.WORD, found[0]
            )
            done = found.end()
    passage.add(text[done:])


def _shape(tokens: Sequence[Token]) -> Counter[tuple[str, object]]:
    marked = (token for token in tokens if token.type not in ("text", "text_special", "softbreak"))
    return Counter((token.type, token.attrs.get("href") or token.attrs.get("src")) for token in marked)
