"""SRT and WebVTT. A sentence that spans cues is translated whole, and spread over them as its source was."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import regex

from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.sentences import sentence_starts
from hf_dual.data.whole import Source
from hf_dual.data.word_boundaries import are_word_edges
from hf_dual.documents.job import Job, Splice
from hf_dual.text.passages import Passage

MAX_CUE = 2000  # characters

_END = r"(?:\r\n?|\n|$)"
# YouTube begins a cue's text with a line of one space. Elsewhere such a line parts two cues.
_SPACE_IN_CUE = rf"(?=[^\r\n]*-->)[^\r\n]*+{_END}[ \t]++{_END}(?!(?:[^\r\n]*+{_END})?[^\r\n]*-->)"
_BLOCK = re.compile(rf"(?:{_SPACE_IN_CUE}|[^\S\r\n]*+\S[^\r\n]*+{_END})++")
_TIME = r"((?:\d{1,9}:)?\d\d?:\d\d?[.,]\d{1,3})"
_TIMING = re.compile(rf"(?:(?![^\r\n]*-->)[^\r\n]*(?:\r\n?|\n))?\s*{_TIME}[ \t]*-->[ \t]*{_TIME}[^\r\n]*(?:\r\n?|\n|$)")
_NOT_A_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?!\S)")
_TAG = r"<[^<>]*>|\{\\[^{}]*\}"
# What stands around all words of a turn: its position, its speaker, a dash, notes of music, and italics.
_FRAME = re.compile(
    r"(?s)((?:\{\\[^{}]*\}|<v[ .][^<>]*>|[-–—♪♫]|>>|&gt;|\s)*)((?:<[^/<>][^<>]*>)*)(.*?)((?:</[^<>]*>)*)([♪♫\s]*)"
)
_NEW_TURN = re.compile(r"(?:<[^<>]*>)*(?:[-–—]|>>|&gt;&gt;|<v[ .])")
_ENDED = regex.compile(r"(?<!\.)[\p{Sentence_Terminal}\])♪]\W*$")
_WORD = regex.compile(
    rf"\s*(?:<[^/<>][^<>]*>)*(?:{UNSPACED_LETTER.pattern}\p{{M}}*(?:\p{{P}}|</[^<>]*>)*|(?:{_TAG}|(?!{UNSPACED_LETTER.pattern})\S)+)"
)
_LONGEST_PAUSE, _MOST_TURNS, _LINE = 2.0, 6, 42  # seconds, and characters


@dataclass
class Turn:
    """What one speaker says in one cue."""

    start: int
    end: int
    before: str
    words: str
    after: str
    lines: int
    goes_on: bool  # whether it may continue the turn before it
    pieces: list[str] = field(default_factory=list)  # of the translation
    is_changed: bool = False


def translate(data: bytes, job: Job, is_vtt: bool) -> bytes:
    source = Source.decoded(data, job.name, job.encoding)
    if is_vtt and not source.text.startswith("WEBVTT"):
        raise source.error(0, "a WebVTT file begins with the word WEBVTT. If it is SRT, give --format srt.")
    sentences = [
        sentence for turns in _groups(_turns(source, is_vtt)) for sentence in _sentences(turns, source, job.source_lang)
    ]
    job.translate([passage for passage, _ in sentences])
    splice, turns = Splice(source.text), dict[int, Turn]()
    for passage, shares in sentences:
        text = re.sub(r"&(?!#?\w+;)", "&amp;", passage.text) if is_vtt else passage.text
        for (turn, _), piece in zip(shares, _spread(text, [share for _, share in shares]), strict=True):
            turns[turn.start] = turn
            turn.pieces.append(piece)
            turn.is_changed |= passage.is_changed
    for turn in turns.values():
        if turn.is_changed:
            lines = _spread(
                words := " ".join(turn.pieces), [1] * min(max(turn.lines, 2), -(-len(words) // _LINE)), False
            )
            splice.replace(
                turn.start, turn.end, (turn.before + source.newline.join(lines) + turn.after).replace("-->", "--&gt;")
            )
    return source.encoded(splice.text())


def _turns(source: Source, is_vtt: bool) -> Iterator[Turn]:
    last_end = -_LONGEST_PAUSE
    for block in _BLOCK.finditer(source.text):
        timing = _TIMING.match(block[0])
        if not timing and is_vtt and _NOT_A_CUE.match(block[0]):
            continue
        if not timing:
            at = block.start() + (block[0].find("\n") + 1 if re.match(r"\d+\s*\n.", block[0]) else 0)
            raise source.error(at, "a cue's times must stand here, as in 00:00:01,000 --> 00:00:02,500. Repair them.")
        if len(block[0]) > MAX_CUE:
            raise source.error(block.start(), f"this cue has more than {MAX_CUE:,} characters. Split it.")
        if "-->" in block[0][timing.end() :]:
            at = block.start() + block[0].index("-->", timing.end())
            raise source.error(at, "this cue has no blank line before it. Add one.")
        lines = list(
            re.compile(r"[^\S\r\n]*+\S[^\r\n]*").finditer(source.text, block.start() + timing.end(), block.end())
        )
        firsts = [number for number, line in enumerate(lines) if not number or _NEW_TURN.match(line[0])]
        for first, last in pairwise([*firsts, len(lines)]):
            text = " ".join(line[0].strip() for line in lines[first:last])
            lead, opening, words, closing, tail = _FRAME.fullmatch(text).groups()  # type: ignore[union-attr]
            if "<" in words or opening.count("<") > closing.count("<"):
                opening, words, closing = "", opening + words + closing, ""
            goes_on = not _NEW_TURN.match(text) and _seconds(timing[1]) - last_end < _LONGEST_PAUSE
            yield Turn(
                lines[first].start(),
                lines[last - 1].end(),
                lead + opening,
                words,
                closing + tail,
                last - first,
                goes_on,
            )
        last_end = _seconds(timing[2])


def _seconds(time: str) -> float:
    return sum(float(part) * 60**power for power, part in enumerate(reversed(time.replace(",", ".").split(":"))))


def _groups(turns: Iterator[Turn]) -> list[list[Turn]]:
    groups: list[list[Turn]] = []
    for turn in (turn for turn in turns if turn.words):
        if groups and turn.goes_on and len(groups[-1]) < _MOST_TURNS and not _is_ended(groups[-1][-1], turn):
            groups[-1].append(turn)
        else:
            groups.append([turn])
    return groups


def _is_ended(turn: Turn, following: Turn) -> bool:
    last = re.sub(_TAG, "", turn.words + turn.after)
    is_abbreviation = re.search(r"\b(?:Mrs?|Ms|Dr|St|Prof)\.$", last) or following.words[:1].islower()
    return bool(_ENDED.search(last[-20:])) and not (last.endswith(".") and is_abbreviation)


def _sentences(turns: list[Turn], source: Source, language: str) -> Iterator[tuple[Passage, list[tuple[Turn, int]]]]:
    """Each with the turns that it lies in, and how many of its characters each has."""
    text, edges = " ".join(turn.words for turn in turns), [0, *accumulate(len(turn.words) + 1 for turn in turns)]
    starts = sentence_starts(re.sub(_TAG, lambda tag: " " * len(tag[0]), text), language) if len(turns) > 1 else [0]
    starts = [text.rfind(" ", 0, at) + 1 if text[at - 1 : at] == ">" else at for at in starts]
    for start, end in pairwise([*starts, len(text)]):
        overlaps = [min(end, last - 1) - max(start, first) for first, last in pairwise(edges)]
        if shares := [(turn, overlap) for turn, overlap in zip(turns, overlaps, strict=True) if overlap > 0]:
            yield Passage(source.line(shares[0][0].start), has_markup=True).add(text[start:end].strip()), shares


def _spread(text: str, shares: list[int], is_across_cues: bool = True) -> list[str]:
    """In parts of about those lengths, cut after a comma or the like where one is near.

    Across cues, an element that is cut is closed and opened again, and a word that is too few stays on the screen.
    """
    words: list[str] = _WORD.findall(text)
    shown = [re.sub(_TAG, "", word) for word in words]
    ends, is_edge = [0, *accumulate(map(len, shown))], are_word_edges(shown)
    opened: list[list[str]] = [[]]  # before each word
    for word in words:
        opened.append(list(opened[-1]))
        for tag in re.findall(r"</?(?!v\b)[a-zA-Z][^<>]*>", word):
            opened[-1] = opened[-1][:-1] if tag[1] == "/" else [*opened[-1], tag]

    cuts, total = [0], sum(shares)
    for number, reached in enumerate(accumulate(shares[:-1])):
        free = range(cuts[-1] + 1, max(len(words) - (len(shares) - number - 2), min(cuts[-1] + 2, len(words))))
        costs = {at: abs(ends[at] - ends[-1] * reached / total) - 8 * (not words[at - 1][-1].isalnum()) for at in free}
        costs = {
            at: cost + 30 * bool(opened[at] and is_across_cues) + 100 * (not is_edge[at]) for at, cost in costs.items()
        }
        cuts.append(min(costs, key=costs.__getitem__, default=len(words)))
    pieces: list[str] = []
    for first, last in pairwise([*cuts, len(words)]):
        piece = "".join(words[first:last]).strip()
        if is_across_cues and piece:
            closing = [f"</{re.split(r'[ .>]', tag[1:])[0]}>" for tag in reversed(opened[last]) if last < len(words)]
            piece = "".join([*opened[first], piece, *closing])
        if piece or is_across_cues:
            pieces.append(piece or "".join(pieces[-1:]))
    return pieces
