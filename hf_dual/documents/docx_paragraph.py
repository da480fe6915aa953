"""One paragraph of a DOCX file: from its runs to a passage, and back.

Word cuts text into runs wherever somebody has typed, even inside a word. So runs count only by their formatting. The
commonest is the paragraph's own, and each stretch in another is an element that goes around the matching words.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import partial
from typing import NamedTuple
from xml.sax.saxutils import escape

from hf_dual.data.formats.tree import Element
from hf_dual.data.spans import Role
from hf_dual.documents.docx_direction import paragraph_properties, run_properties
from hf_dual.documents.job import Splice, without_tags
from hf_dual.text.passages import Code, Passage

Stretch = tuple[int, int]

_CONTAINERS = {"hyperlink", "ins", "moveTo", "smartTag", "sdt", "sdtContent", "customXml", "dir", "bdo"}
_CHARACTERS = {"noBreakHyphen": "\u2011", "softHyphen": "", "lastRenderedPageBreak": ""}
_IN_RUN = dict.fromkeys(("tab", "ptab", "br", "cr"), Role.BREAK) | {"commentReference": Role.SILENT}
_IN_RUN |= dict.fromkeys(("fldChar", "instrText"), Role.BREAK)  # of a field that goes on in another paragraph
_WORDS = {"fldSimple", "oMath", "oMathPara"}
_COMMENTED = re.compile(r"commentRange(Start|End)")
_NO_FORMATTING = re.compile(r"<\w+:(?:lang|noProof)\b[^<>]*/>|<\w+:rFonts \w+:hint=\"\w+\"/>|</?\w+:rPr/?>")
_SHOWN = re.compile(r"<\w+:t[ >][^<]*")
_FIRST_WORD = re.compile(r"[^\W_]+")


class Text(NamedTuple):
    text: str
    formatting: str  # its <w:rPr>


class Piece(NamedTuple):
    """Of the source, as a code's value. With a `formatting` it is the content of a run."""

    stretch: Stretch
    formatting: str | None = None


class Atom(NamedTuple):
    role: Role
    piece: Piece
    key: Hashable = None  # that an opening and its closing share
    alone: Role = Role.BREAK


def add_paragraph(splice: Splice, paragraph: Element, place: str, is_right_to_left: bool | None) -> Passage:
    """`is_right_to_left` is None unless the translation runs the other way than its source."""
    children = [child for child in paragraph.children if child.name != "pPr"]
    passage, atoms = Passage(place), _merged(list(_atoms(children, splice.original)))
    if not (texts := [atom for atom in atoms if isinstance(atom, Text)]):
        return passage
    lengths, spellings = Counter[str](), dict[str, str]()
    for text in texts:
        lengths[_look(text)] += len(text.text)
        spellings.setdefault(_look(text), text.formatting)
    usual = "" if "" in lengths else max(lengths, key=lengths.__getitem__)
    look, waiting = usual, list[Atom]()  # points between two texts, before which a formatting ends if it must
    for atom in [*_with_whole_words(atoms, usual), None]:
        if isinstance(atom, Atom) and atom.role in (Role.POINT, Role.SILENT, Role.WORD):
            waiting.append(atom)
            continue
        new = _look(atom) if isinstance(atom, Text) else usual
        if look not in (new, usual):
            passage.close("formatting", None)
        for point in waiting:
            shown = "".join(_SHOWN.findall(splice.original, *point.piece.stretch))
            passage.add_code(point.role, point.piece, without_tags(shown))
        if new not in (look, usual):
            passage.open("formatting", spellings[new])
        look, waiting = new, []
        if isinstance(atom, Text):
            passage.add(atom.text)
        elif atom and atom.role is Role.BREAK:
            passage.add_code(atom.role, atom.piece)
        elif atom:
            (passage.open if atom.role is Role.OPEN else passage.close)(atom.key, atom.piece, atom.alone)
    splice.edit(
        children[0].start,
        children[-1].end,
        partial(_written, splice, passage, paragraph.prefix, spellings[usual], is_right_to_left),
    )
    if is_right_to_left is not None:
        own = paragraph.child("pPr")
        stretch = (own.start, own.end) if own else (paragraph.inside, paragraph.inside)
        properties = paragraph_properties(splice, paragraph, is_right_to_left)
        splice.edit(*stretch, lambda: properties if passage.is_changed else None)
    return passage


def _written(splice: Splice, passage: Passage, w: str, usual: str, is_right_to_left: bool | None) -> str | None:
    pieces, formatting = [], usual
    for part in passage.parts if passage.is_changed else ():
        if not isinstance(part, Code):
            content = escape(part).replace("\u2011", f'</{w}t><{w}noBreakHyphen/><{w}t xml:space="preserve">')
            own = formatting if is_right_to_left is None else run_properties(formatting, w, is_right_to_left)
            pieces.append(f'<{w}r>{own}<{w}t xml:space="preserve">{content}</{w}t></{w}r>')
        elif not isinstance(part.value, Piece):
            formatting = usual if part.value is None else part.value
        else:
            text = splice.text(*part.value.stretch)
            pieces.append(text if part.value.formatting is None else f"<{w}r>{part.value.formatting}{text}</{w}r>")
    return "".join(pieces) if passage.is_changed else None


def _atoms(children: list[Element], xml: str) -> Iterator[Text | Atom]:
    index = 0
    while index < len(children):
        child, index = children[index], index + 1
        whole = Piece((child.start, child.end))
        if field := _field(children, index - 1):
            shown, last = field
            instruction = "".join(inner.text for inner in children[index - 1 : shown or last])
            if shown and instruction.strip().startswith("HYPERLINK"):
                yield Atom(Role.OPEN, Piece((child.start, children[shown].end)), child)
                yield from _atoms(children[shown + 1 : last], xml)
                yield Atom(Role.CLOSE, Piece((children[last].start, children[last].end)), child)
            else:
                yield Atom(Role.WORD if shown else Role.POINT, Piece((child.start, children[last].end)))
            index = last + 1
        elif child.name == "r":
            yield from _run(child, xml)
        elif child.name in _CONTAINERS and (
            inner := [inner for inner in child.children if not inner.name.endswith("Pr")]
        ):
            yield Atom(Role.OPEN, Piece((child.start, inner[0].start)), child)
            yield from _atoms(inner, xml)
            yield Atom(Role.CLOSE, Piece((inner[-1].end, child.end)), child)
        elif edge := _COMMENTED.fullmatch(child.name):
            key = child.attributes.get(f"{child.prefix}id")
            yield Atom(Role.OPEN if edge[1] == "Start" else Role.CLOSE, whole, key, Role.SILENT)
        elif child.name != "proofErr":  # the marks of the spelling checker
            yield Atom(Role.WORD if child.name in _WORDS else Role.SILENT, whole)


def _field(children: list[Element], first: int) -> tuple[int | None, int] | None:
    """If a field begins there and ends among these children, the runs that hold its separator and its end."""
    depth, separator = 0, None
    for index in range(first, min(first + 500, len(children))):
        marks = [inner for inner in children[index].children if inner.name == "fldChar"]
        for kind in (mark.attributes.get(f"{mark.prefix}fldCharType") for mark in marks):
            depth += (kind == "begin") - (kind == "end")
            separator = index if kind == "separate" and depth == 1 else separator
        if depth <= 0:
            return (separator, index) if marks and not depth and (index > first or len(marks) > 1) else None
    return None


def _run(run: Element, xml: str) -> Iterator[Text | Atom]:
    properties = run.child("rPr")
    formatting = xml[properties.start : properties.end] if properties else ""
    is_raised = re.search(r'vertAlign \w+:val="su', formatting) and not re.search(r"[^\W\d]{3}", run.text)
    for child in (child for child in run.children if child is not properties):
        if child.name in _CHARACTERS or (child.name == "t" and not is_raised):
            yield Text(_CHARACTERS.get(child.name, child.text), formatting)
        else:
            yield Atom(_IN_RUN.get(child.name, Role.POINT), Piece((child.start, child.end), formatting))


def _look(text: Text) -> str:
    return _NO_FORMATTING.sub("", text.formatting)


def _merged(atoms: list[Text | Atom]) -> list[Text | Atom]:
    merged: list[Text | Atom] = []
    for atom in atoms:
        last = merged[-1] if merged else None
        if isinstance(atom, Text) and isinstance(last, Text) and _look(atom) == _look(last):
            merged[-1] = last._replace(text=last.text + atom.text)
        elif not isinstance(atom, Text) or atom.text:
            merged.append(atom)
    return merged


def _with_whole_words(atoms: list[Text | Atom], usual: str) -> list[Text | Atom]:
    """A word in two unusual formattings gets the first, or the model would read it as two words."""
    for index in range(1, len(atoms)):
        before, after = atoms[index - 1 : index + 1]
        if isinstance(before, Text) and isinstance(after, Text) and usual not in (_look(before), _look(after)):
            rest = _FIRST_WORD.match(after.text) if before.text[-1:].isalnum() else None
            if rest and rest.end() < 20:
                atoms[index - 1] = before._replace(text=before.text + rest[0])
                atoms[index] = after._replace(text=after.text[rest.end() :])
    return _merged(atoms)
