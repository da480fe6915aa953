"""XML, parsed as a stream. No DTD or external entity is fetched, and lxml limits nesting and the growth of entities."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree

from hf_dual.data.text import MAX_RECORD, declared_encoding, open_bytes, read_text, too_long
from hf_dual.errors import InputError

_RECORDS = {"tmx": "tu", "dataset": "seg"}  # the element that is held whole, by the root element of each known kind


class Record(NamedTuple):
    """Names have lost their namespaces. The element is emptied once the next record is read."""

    line: int
    element: Any
    ancestors: tuple[Any, ...]  # from the root down


def read_records(path: Path, encoding: str | None) -> Iterator[Record]:
    with open_bytes(path) as stream:
        encoding = encoding or declared_encoding(stream.read(4096))
    parser = etree.XMLPullParser(("start", "end"), resolve_entities="internal", remove_comments=True, remove_pis=True)
    wanted, line, unread = None, 1, 0
    try:
        for text in chain(read_text(path, encoding), [None]):
            parser.close() if text is None else parser.feed(text)
            unread += len(text or "")
            for event, element in parser.read_events():
                name = element.tag.rpartition("}")[2]
                if not (wanted := wanted or _RECORDS.get(name)):
                    raise InputError(f"{path} is XML of the kind <{name}>, which is not supported. Export it as TMX.")
                line = element.sourceline if name == wanted else line
                if event == "end" and name == wanted:
                    if (unread := sum(map(len, element.itertext()))) > MAX_RECORD:
                        break
                    yield Record(line, _without_namespaces(element), (*element.iterancestors(),)[::-1])
                    element.clear(keep_tail=True)
                    del element.getparent()[: element.getparent().index(element)]
            if unread > MAX_RECORD:
                raise too_long(path, line, "translation unit")
    except etree.XMLSyntaxError as error:
        remedy = "Replace an entity from another file with its text; repair anything else, or export it again."
        raise InputError(f"{path}, line {error.lineno}: broken XML ({error.msg}). {remedy}") from None


def _without_namespaces(element: Any) -> Any:
    for part in (*element.iter(etree.Element), *element.iterancestors()):
        part.tag = part.tag.rpartition("}")[2]
        for key in [key for key in part.attrib if "}" in key]:
            part.set(key.rpartition("}")[2], part.attrib.pop(key))
    return element
