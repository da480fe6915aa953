"""Markdown: CommonMark with tables, footnotes, formulas, front matter and the syntax of site generators."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import yaml

from hf_dual.data.whole import Source
from hf_dual.documents.html import Page
from hf_dual.documents.job import Job, Splice
from hf_dual.documents.markdown_inline import MAX_DEPTH, Inline, parser
from hf_dual.documents.markdown_sites import Hidden, slugs, with_fragments
from hf_dual.text.passages import Passage

_FRONT_MATTER = re.compile(
    r"(---|\+\+\+)[ \t]*\r?\n(?P<body>\s*[\w\"'#\[].*?\n)(?:\1|\.\.\.)[ \t]*(?:\r?\n|$)", re.DOTALL
)
_PROSE_KEYS = ("title", "subtitle", "description", "summary")
_TOML_PROSE = re.compile(rf'(?m)^(?:{"|".join(_PROSE_KEYS)})\s*=\s*("[^"\\\n]*")\s*$')


def translate(data: bytes, job: Job) -> bytes:
    given = Source.decoded(data, job.name, job.encoding)
    front = Splice(given.text)
    passages, body = _front_matter(given, front)
    hidden = Hidden(given.text[body:])
    source, headings = Source(given.text[:body] + hidden.text, job.name), list[tuple[str, Passage, int]]()
    splice, environment = Splice(source.text), dict[str, Any]()
    splice.edit(0, body, partial(front.text, 0, body))
    tokens = parser().parse("\n" * (source.line(body) - 1) + source.text[body:], environment)
    column = 0  # in a table's row
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.map and token.level >= MAX_DEPTH - 2:
            raise source.error(
                source.line_starts[token.map[0]], f"it is nested about {MAX_DEPTH} levels deep. Flatten it."
            )
        column = 0 if token.type == "tr_open" else column
        if token.type not in ("inline", "html_block") or not token.content.strip() or not token.map:
            continue
        content, parent = token.content.rstrip("\n"), before.type if before and token.type == "inline" else ""
        line, is_cell = token.map[0], parent in ("th_open", "td_open")
        if is_cell:
            cell = content.replace("|", "\\|")
            start = source.text.find(cell, source.line_starts[line] + column)
            end, prefix = start + len(cell), ""
            column = end - source.line_starts[line]
        else:
            start, end, prefix = _located(source, content, line)
        render: Callable[[], str]
        if token.type == "inline":
            inline = Inline(content, token.children or [], line + 1, environment, parent == "paragraph_open")
            passages += inline.passages
            render = inline.text
            headings += [(inline.main.prose, inline.main, start)] * (parent == "heading_open")
        else:
            own = Splice(content.lstrip(" \t"))
            found = Page(Source(own.original, job.name), own, job, is_whole=False).read()
            for passage in found:
                passage.place = line + int(passage.place)
            passages += found
            render, content = own.text, own.original
        splice.edit(start, end, partial(_fitted, render, content, source.newline + prefix, is_cell))
    job.translate(passages)
    old, new = slugs(text for text, *_ in headings), slugs(passage.prose for _, passage, _ in headings)
    renamed = {name: other for name, other in zip(old, new, strict=True) if name != other}
    for name, (*_, at) in zip(old, headings, strict=True):
        if name in renamed and name in job.fragments:  # so that other pages' links still find it
            splice.replace(at, at, f'<a id="{name}"></a>')
    return given.encoded(hidden.shown(with_fragments(splice.text(), renamed)))


def _fitted(render: Callable[[], str], content: str, newline: str, is_cell: bool) -> str | None:
    if (text := render()) == content:
        return None
    return text.replace("|", "\\|") if is_cell else text.replace("\n", newline)


def _located(source: Source, content: str, first: int) -> tuple[int, int, str]:
    """Where a block's content starts and ends, and what stands before its later lines in a list or a quotation."""

    def find(number: int) -> int:
        start, wanted = source.line_starts[first + number], lines[number].strip()
        end = source.line_starts[first + number + 1] if first + number + 1 < len(source.line_starts) else None
        return start + source.text[start:end].replace("\0", "\ufffd").rfind(wanted)

    lines = content.split("\n")
    last = max(number for number, line in enumerate(lines) if line.strip())
    start, end = find(0), find(last) + len(lines[last].strip())
    if not last:
        return start, end, ""
    indent = len(lines[last]) - len(lines[last].lstrip())
    prefix = source.text[source.line_starts[first + last] : find(last)]
    return start, end, prefix[: len(prefix) - indent] if prefix.endswith(" " * indent) else prefix


def _front_matter(source: Source, splice: Splice) -> tuple[list[Passage], int]:
    """The passages of its title and its description, and where the text begins."""
    if not (found := _FRONT_MATTER.match(re.sub(r"\r(?!\n)", "\n", source.text))):
        return [], 0
    passages, offset = [], found.start("body")
    if found[1] == "+++":
        table = found["body"].partition("\n[")[0]
        values = [(*match.span(1), match[1][1:-1]) for match in _TOML_PROSE.finditer(table)]
    elif not re.search(r"(?m)^[\w\"'-]+ *:", found["body"]):  # a rule, and a heading with its underline
        return [], 0
    else:
        values = list(_yaml_prose(source, found["body"], offset))
    for start, end, value in values:
        passages.append(passage := Passage(source.line(offset + start)).add(value))
        splice.place(offset + start, offset + end, passage, partial(json.dumps, ensure_ascii=False))
    return passages, found.end()


def _yaml_prose(source: Source, text: str, offset: int) -> Iterator[tuple[int, int, str]]:
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except RecursionError:
        raise source.error(offset, "its front matter is nested too deeply. Flatten it.") from None
    except yaml.YAMLError as error:
        at = offset + getattr(getattr(error, "problem_mark", None), "index", 0)
        raise source.error(
            at, f"its front matter is no YAML ({getattr(error, 'problem', error)}). Repair it."
        ) from None
    for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
        start, end = value.start_mark.index, value.end_mark.index
        is_its_own = start > key.start_mark.index and text[start : start + 1] not in "&!"  # and no anchor or alias
        if key.value in _PROSE_KEYS and value.tag.endswith(":str") and is_its_own:
            yield start, start + len(text[start:end].rstrip()), value.value.strip()
