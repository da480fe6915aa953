"""TBX term bases, of the editions of 2008 and 2019."""

from collections.abc import Iterator
from pathlib import Path

from hf_dual.data.formats.tree import Element, parse_tree
from hf_dual.data.languages import match_languages
from hf_dual.data.request import Request, Row, WideRow
from hf_dual.data.text import declared_encoding
from hf_dual.data.whole import Source, read_whole

_REJECTED = ("deprecated", "superseded", "notrecommended", "obsolete", "forbidden")
# A status is an element of one of these names in the DCT style, and has one as its type in the DCA style.
_STATUSES = ("administrativestatus", "normativeauthorization", "usagestatus", "status", "termstatus")


def read_tbx(path: Path, request: Request) -> Iterator[Row]:
    """For each concept, every term of the first language with the preferred one of the second."""
    data = read_whole(path)
    source = Source.decoded(data, path, request.settings.encoding, declared_encoding(data))
    root, present, count = parse_tree(source), set[str](), 0
    if root.name not in ("martif", "tbx"):
        raise source.error(root.start, f"this is XML of the kind <{root.name}>, and not TBX.")
    request.named.update(request.languages)
    for concept in (element for element in root.walk() if element.name in ("termEntry", "conceptEntry")):
        sections, line = (
            [child for child in concept.children if child.name in ("langSet", "langSec")],
            source.line(concept.start),
        )
        labels = [section.attributes.get("xml:lang", "") for section in sections]
        if not all(labels):
            raise source.error(concept.start, "each language of this entry needs an xml:lang.")
        present.update(labels)
        found = match_languages(request.languages, labels, f"{path}, line {line}")
        sides = [_terms(sections[index]) for index in found if index is not None]
        if len(sides) == len(found) and all(sides):
            count += 1
            preferred = [terms[0][1] for terms in sides[1:] if terms[0][0] < 2]
            for _, term in sides[0] if len(preferred) == len(sides) - 1 else ():
                yield WideRow.of((term, *preferred), {"id": concept.attributes.get("id", ""), "line": line})
    if present and not count:
        raise request.lacking(path, " with ".join(request.languages), sorted(present), "languages")


def _is_status(element: Element) -> bool:
    names = element.name.lower(), element.attributes.get("type", "").lower()
    is_listed_value = element.name == "termNote" and element.text.strip().endswith("-admn-sts")
    return is_listed_value or any(name in _STATUSES for name in names)


def _terms(section: Element) -> list[tuple[int, str]]:
    """In order, each after its rank: 0 if it is preferred, 2 if it must not be used, and otherwise 1."""
    ranked = []
    for group in section.children:
        notes = "".join(
            filter(str.isalpha, "".join(element.text for element in group.walk() if _is_status(element)))
        ).lower()
        is_preferred = "preferred" in notes and "nonpreferred" not in notes
        rank = 2 if any(word in notes for word in _REJECTED) else 0 if is_preferred else 1
        ranked += [
            (rank, " ".join(element.text.split()))
            for element in group.walk()
            if element.name == "term" and element.text.strip()
        ]
    return sorted(ranked, key=lambda term: term[0])
