"""Finding the parts of a line that must come through unchanged."""

import html
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import regex

from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.errors import InputError


class Kind(Enum):
    WORD = auto()  # it stands where a word would: a URL, a placeholder or code
    POINT = auto()  # the sentence is whole without it: an emoji, a comment or an empty tag
    OPEN = auto()
    CLOSE = auto()


class Span(NamedTuple):
    start: int
    end: int
    kind: Kind
    tag: str = ""  # a tag's name


class Role(Enum):
    """Of a document's code."""

    WORD = "w"
    POINT = "p"
    SILENT = "s"  # a point that may stand inside a word, such as a bookmark
    BREAK = "b"  # a point that no sentence goes on across
    OPEN = "o"
    CLOSE = "c"


ENTITY = regex.compile(r"&#?\w+;")
CODE = regex.compile("\ufdd0([wpsboc])(\\d+)\ufdd1")
# Tags with a meaning here. The last marks a span that no finder finds, because only its sentence makes it one.
BREAK, SILENT, GUARDED = "br", "wbr", "\0"

CODE_TAGS = {"code", "codeph", "codeblock", "filepath", "kbd", "pre", "samp", "script", "style", "tt", "var"}
_UNTRANSLATED = regex.compile(r"""\stranslate\s*=\s*["']?no\b|\sclass\s*=\s*(?:["'][^"']*)?\bnotranslate\b""", regex.I)
_VOID_TAGS = {"br", "hr", "img", "input", "wbr"}

_IN_URL = rf"(?:(?!{UNSPACED_LETTER.pattern})[^\s<>\"`()\[\]\u3000-\u303f\uff00-\uff65\p{{Extended_Pictographic}}])"
_URL_PART = rf"(?:{_IN_URL}|(?<=[/=#_]){UNSPACED_LETTER.pattern}++|\({_IN_URL}*+\)|\[{_IN_URL}*+\])"
_URL = (
    r"(?:(?<![a-zA-Z\d])(?:[a-zA-Z][a-zA-Z\d+]*+://|www\.|mailto:)"
    rf"{_URL_PART}+|(?<![a-zA-Z\d.-])(?:[a-zA-Z\d-]++\.)+(?:com|org|net|edu|gov|io)\b(?:/{_URL_PART}*)?)"
    r"(?<![.,;:!?'’”»*])"
)
_IN_ADDRESS = rf"(?:(?!{UNSPACED_LETTER.pattern})[\w+%-])"
_IN_NAME = rf"(?:(?!{UNSPACED_LETTER.pattern})\w)"
_EMAIL = rf"(?<!{_IN_ADDRESS}){_IN_ADDRESS}++(?:\.{_IN_ADDRESS}++){{0,9}}@{_IN_ADDRESS}++(?:\.{_IN_ADDRESS}++)+"
# There is no flag " ", for the sake of "5% discount", and the look-ahead spares "100%ig".
_PRINTF = (
    r"(?!(?<=\d)%\p{L}{2})%(?:\d+\$)?(?:\(\w+\)|<\w+>)?[-+#0]*\d*(?:\.\d+)?(?:hh?|ll?|z)?[sdifuxXeEgGcr@]"
    r"|%%|(?<!\d)%\d+"
)
# To a fixed depth, since a recursive pattern would try a line of unclosed braces anew from each of them.
_BRACES = r"\{(?:[^{}\n]++|" * 12 + "(?!)" + r")*+\}" * 12
_DATE_PART = r"(?:[Yy]{2,4}|y|M{1,4}|Do|[Dd]{1,4}|E{1,4}|[Hh]{1,2}|mm|ss|S{3}|z{1,4}|Z{1,2})"
_DATE_PATTERN = (
    r"(?<!\w)(?=[\w ,./:-]{0,30}?(?:(?i:yyyy)|MMM|[Hh]:mm|(?i:dd).MM|MM.(?i:dd)))"
    rf"{_DATE_PART}(?:(?:[ ,./:T-]{{1,2}}| ?\[\w+\] ?| ?'\w+' ?){_DATE_PART})*(?:(?<=mm|ss) [Aa])?(?!\w)"
)
_ROLE = r"(?<!\w)(?::[\w.+-]+)+:"  # of Sphinx
_WORDS = (
    _ROLE + r"`[^`\n]{1,1000}+`",
    r"(?<![\p{L}`])(?P<ticks>`++).{1,1000}?(?<!`)(?P=ticks)(?!`)",
    r"&lt;/?\w[^&<>]{0,200}&gt;",
    r"(?<!\w)(?:\p{L}{1,3}|\d+)(?:<su[bp]>[^<>\s]{1,4}</su[bp]>\p{L}{0,2}(?!\p{L}))+",  # m², H₂O and 1st, with tags
    f"<(?:{_EMAIL}|{_URL})>|{_EMAIL}|{_URL}",
    f"[$%#]?{_BRACES}",
    r"(?<!\d)%(?![sd]%)[a-zA-Z_][\w.]*+%(?![a-z]\b)|%(?:\d+\$)?#@\w+@",  # Symfony's and Apple's
    _PRINTF,
    r"(?<!\w)%[-_]?[aAbBHIjmMpSyYZ](?!\p{L})",  # of a date
    _DATE_PATTERN,
    r"""(?<![^\s(\["'“„«|>])(?::[a-zA-Z]\w*+(?::(?!\S))?)""",  # Laravel's, or an emoji's name
    r"(?<!\w)@(?:\.\w+)?:(?:\([\w.-]+\)|\{'[^{}']+'\}|[\w-]++(?:\.[\w-]++)*+)",  # a linked message of Vue's
    r"\[X\d+X\]",  # Weblate's stand-in for a placeholder
    r"(?<![\w\\])(?:[A-Za-z]:|\\\\[\w.-]++)(?:\\[\w$~-]++(?:\.[\w-]++)*+)++\\?",  # paths
    r"(?<!\S)(?:~|\.\.?|/[\w-]++)(?:/\.?[\w-]++(?:\.[\w-]++)*+)++/?",
    r"(?<![\w$])\$t\((?:[^()\n]|\([^()\n]*+\)){1,300}+\)",  # i18next's
    r"(?<![\w&])(?:\$[a-zA-Z_]\w*+\$?|[@#](?!\d)" + _IN_NAME + r"++|#\d[\da-fA-F]{5}\b)",
    r"(?<!\w)[a-zA-Z][a-zA-Z\d]*+(?:_++[a-zA-Z\d]++)++",
)
_RAISED = r"<su[bp](?:\s[^<>]*+)?>(?:<a\s[^<>]*+>)?(?:(?!\p{L}{3})[^<>]){1,20}(?:</a>)?</su[bp]>"
# Sphinx's links, of which only the title is prose.
_TITLED = rf"(?P<role>{_ROLE}`|(?<![\w`])`(?=[^`]++`_))[^`<>\n]{{1,500}}?(?P<target>\s<[^`<>\n]++>`_{{0,2}})"
# Between the forms of a plural, each perhaps with the counts that it is for. In Indic scripts a bar may end a sentence.
_COUNTS = r"(?:\{\d+(?:,\d+)*\}|[\[\]]-?(?:\d+|Inf|\*), ?\+?(?:\d+|Inf|\*)[\[\]])"
_BAR = regex.compile(r"(?<![\u0900-\u0dff] ?)\|")
_COUNTED_BAR = regex.compile(rf"^{_COUNTS}|\|(?: ?{_COUNTS})?")
_POINTS = (
    r"<!--(?:(?!<!--).)*?-->|<!\[CDATA\[(?:(?!<!\[CDATA\[).)*?\]\]>|<[?!][a-zA-Z][^<>]*+>",
    r"(?:(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|[#*\d]\ufe0f?\u20e3)\X)+",
    r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f]",  # a terminal's colours, and other control characters
    rf"(?<![\s>]){_RAISED}|(?=<sup\b[^<>]*+><a\s){_RAISED}",  # a footnote's mark, perhaps with its link inside
    rf"(?<!\s)<a\s[^<>]*+>(?:{_RAISED}|\[\d+\])</a>",  # or around it
)
_TAG = r"""<(?P<end>/)?(?P<tag>[\p{L}_][\w:.-]*+|\d[\d:.]*+)(?:\s(?:"[^"<]*+"|'[^'<]*+'|[^<>"'])*+|/)?>"""
_SPAN = regex.compile(
    f"(?P<point>{'|'.join(_POINTS)})|{_TITLED}|{_TAG}|{'|'.join(_WORDS)}|(?P<entity>{ENTITY.pattern})|(?P<escape>\\\\[nrt])"
)
# Markdown's emphasis and links, as messages and chat have them. Each has what opens it, and what closes it.
_LIGHT_MARKUP = regex.compile(
    r"(?<![*_~\\]|[\p{LC}\d])(?P<open>\*{1,3}|_{1,3}|~~)(?![\s*_~]).{1,1000}?(?<![\s*_~\\])(?P<close>(?P=open))(?![*_~\p{LC}\d])"
    r"|(?P<open>!?\[)[^\[\]\n]{1,1000}+(?P<close>\]\((?:[^()\n]|\([^()\n]*+\)){1,1000}+\))"
)
ADDRESS = regex.compile(f"{_EMAIL}|{_URL}")
_MAY_HAVE_SPANS = regex.compile(
    r"[\x00-\x1b\x7f\ufdd0<`@{%&:#$_/*~|\[\\\u20e3\p{Extended_Pictographic}\p{Regional_Indicator}]"
    r"|\.\w|yy|YY|MM"
)
_EMOJI = regex.compile(r"\p{Extended_Pictographic}")
_CODE_SPANS = {
    Role.WORD: (Kind.WORD, ""),
    Role.POINT: (Kind.POINT, ""),
    Role.SILENT: (Kind.POINT, SILENT),
    Role.BREAK: (Kind.POINT, BREAK),
}


class SpanFinder:
    """`patterns` are a user's own regular expressions."""

    def __init__(self, patterns: str | Iterable[str] = ()) -> None:
        self.patterns = []
        for pattern in patterns if isinstance(patterns, Iterable) and not isinstance(patterns, str) else [patterns]:
            try:
                self.patterns.append(regex.compile(getattr(pattern, "pattern", pattern), getattr(pattern, "flags", 0)))
            except (regex.error, TypeError) as error:
                raise InputError(f"protect takes regular expressions, and {pattern!r} is none: {error}.") from None

    def find(self, line: str, has_markup: bool = True) -> list[Span]:
        """In order. Of two that overlap, the one that starts first takes in the other, unless that is a tag."""
        if not (self.patterns or _MAY_HAVE_SPANS.search(line)):
            return []
        codes = [_code_span(match) for match in CODE.finditer(line)]
        found = [span for stretch in between(codes, 0, len(line)) for span in _spans(line, *stretch, has_markup)]
        found = _with_bars(line, _with_light_markup(line, found)) if has_markup else found
        kept = [(found[a], found[b]) for a, b in paired(found).items() if _is_untranslated(line, found[a])]
        tags = sorted([*codes, *(span for span in found if span.tag)], key=lambda span: span.start)
        found += codes + [Span(opening.start, closing.end, Kind.WORD) for opening, closing in kept]
        own = [match.span() for pattern in self.patterns for match in pattern.finditer(line) if match[0].strip()]
        found += [Span(*part, Kind.WORD) for start, end in own for part in _outside(tags, start, end)]
        spans: list[Span] = []
        for span in sorted(found, key=lambda span: (span.start, -span.end)):
            if not spans or span.start >= spans[-1].end:
                spans.append(span)
            elif span.end > spans[-1].end:
                spans[-1] = Span(spans[-1].start, span.end, Kind.WORD)
        return spans


def paired(spans: Sequence[Span]) -> dict[int, int]:
    """From the index of each opening tag to that of its closing tag. The pairs nest, whatever the tags do."""
    pairs, waiting, names = {}, list[int](), Counter[str]()
    for index, span in enumerate(spans):
        if span.kind is Kind.OPEN:
            waiting.append(index)
            names[span.tag] += 1
        while span.kind is Kind.CLOSE and names[span.tag]:
            names[name := spans[opening := waiting.pop()].tag] -= 1
            if name == span.tag:
                pairs[opening] = index
                break
    return pairs


def masked(line: str, spans: Iterable[Span], word: str = " ", point: str = " ", tag: str = " ") -> str:
    """Of the same length, with each span's characters replaced by the one that is given for its kind."""
    letters, fillers = list(line), {Kind.WORD: word, Kind.POINT: point}
    for start, end, kind, _ in spans:
        letters[start:end] = fillers.get(kind, tag) * (end - start)
    return "".join(letters)


def between(spans: Iterable[Span], start: int, end: int) -> list[tuple[int, int]]:
    """The stretch before each span and the one after the last, from `start` to `end`."""
    cuts = [start, *(cut for span in spans for cut in span[:2]), end]
    return list(zip(cuts[::2], cuts[1::2], strict=True))


def changed_between(line: str, spans: Sequence[Span], change: Callable[[str], str]) -> str:
    """With the spans as they are, and each stretch around them changed."""
    texts = [change(line[start:end]) for start, end in between(spans, 0, len(line))]
    return "".join(text + line[span.start : span.end] for text, span in zip(texts, spans, strict=False)) + texts[-1]


def _spans(line: str, start: int, end: int, has_markup: bool) -> Iterator[Span]:
    for match in _SPAN.finditer(line, start, end) if _MAY_HAVE_SPANS.search(line, start, end) else ():
        if not has_markup and match[0][0] in "<&":
            yield Span(*match.span(), Kind.WORD)
        elif match["role"]:
            yield Span(*match.span("role"), Kind.OPEN, "light role")
            yield from _spans(line, match.end("role"), match.start("target"), has_markup)
            yield Span(*match.span("target"), Kind.CLOSE, "light role")
        elif match["escape"]:
            yield Span(*match.span(), Kind.POINT, BREAK)
        elif not match["entity"]:
            yield _span(match)
        elif (character := html.unescape(match[0])).endswith(";") or _EMOJI.match(character):
            yield Span(*match.span(), Kind.POINT)  # the model reads any other as its character


def _with_light_markup(line: str, spans: list[Span]) -> list[Span]:
    """A mark inside another span is none, but a link's address belongs to the mark that closes the link."""
    for match in _LIGHT_MARKUP.finditer(line, overlapped=True):
        name = f"light {match['open']}"
        marks = [Span(*match.span("open"), Kind.OPEN, name), Span(*match.span("close"), Kind.CLOSE, name)]
        crossed = [span for span in spans for mark in marks if span.start < mark.end and mark.start < span.end]
        if all(span.start > marks[1].start + 1 and not span.tag for span in crossed):
            spans = sorted([*(span for span in spans if span not in crossed), *marks], key=lambda span: span.start)
    return spans


def _with_bars(line: str, spans: list[Span]) -> list[Span]:
    """`{0}` is a count only if each form begins with one, and not all with the same. Else it is a placeholder."""
    if "|" not in line:
        return spans
    counts = [found and found[0] for form in line.split("|") for found in [regex.match(_COUNTS, form.lstrip())]]
    pattern = _COUNTED_BAR if all(counts) and len(set(counts)) == len(counts) else _BAR
    free = masked(line, [span for span in spans if not regex.fullmatch(_COUNTS, line[span.start : span.end])])
    bars = [Span(*found.span(), Kind.POINT, BREAK) for found in pattern.finditer(free)]
    taken = {at for bar in bars for at in range(bar.start, bar.end)}
    return sorted([*bars, *(span for span in spans if span.start not in taken)], key=lambda span: span.start)


def is_placeholder(text: str) -> bool:
    """Whether all of it is one that a program fills in."""
    found = _SPAN.fullmatch(text)
    return bool(found and not found["point"] and text[0] not in "<&\\")


def _code_span(match: regex.Match[str]) -> Span:
    if (role := Role(match[1])) in _CODE_SPANS:
        return Span(*match.span(), *_CODE_SPANS[role])
    return Span(*match.span(), Kind.OPEN if role is Role.OPEN else Kind.CLOSE, f"code {match[2]}")


def _is_untranslated(line: str, opening: Span) -> bool:
    return opening.tag in CODE_TAGS or bool(_UNTRANSLATED.search(line, opening.start, opening.end))


def _span(match: regex.Match[str]) -> Span:
    if not (tag := (match["tag"] or "").lower()):
        return Span(*match.span(), Kind.POINT if match["point"] else Kind.WORD)
    is_empty = match[0].endswith("/>") or (tag in _VOID_TAGS and not _closes(match.string, match["tag"]))
    return Span(*match.span(), Kind.CLOSE if match["end"] else Kind.POINT if is_empty else Kind.OPEN, tag)


@lru_cache(maxsize=16)
def _closes(line: str, tag: str) -> bool:
    return f"</{tag}>" in line


def _outside(tags: Sequence[Span], start: int, end: int) -> list[tuple[int, int]]:
    """The parts of a stretch that lie in no tag, so that a user's pattern cannot tear an element apart."""
    crossed = (tag for tag in tags if tag.start < end and start < tag.end)
    return [(a, b) for a, b in between(crossed, start, end) if a < b]
