"""A document of each format around given sentences, and its structure as another library reads it."""

import io
import json
import re
from collections import Counter
from xml.sax.saxutils import escape

import docx
import html5lib
import markdown
import polib
import srt
import webvtt
from docx.oxml import parse_xml
from lxml import etree

W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def marking(sentence, opening, closing):
    first, second, rest = sentence.split(" ", 2)
    return f"{first} {opening}{second}{closing} {rest}"


def as_markdown(a, b, c):
    return (
        f"# {a}\n\n> {marking(b, '**', '**')}\n> {marking(c, '[', '](http://a.org/x_y)')}\n\n"
        f"- {marking(a, '_', '_')}  \n  ![{b}](p.png) `code`\n\n"
        f"| {a} | x |\n|---|---|\n| {marking(c, '*', '*')} | 1 |\n"
    )


def as_html(a, b, c):
    return (
        f'<!DOCTYPE html><html lang="en"><title>{a}</title><style>p {{color: red}}</style>'
        f'<p title="{b}">{marking(b, "<a href=x><b>", "</b></a>")}<br>{c}<img alt="{a}" src=p.png><ul><li>{c}</ul>'
    )


def as_po(a, b, c):
    return (
        f'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=UTF-8\\n"\n\n'
        f'#, c-format\nmsgctxt "1"\nmsgid "{marking(a, "%s ", "")}\\n"\nmsgstr ""\n\n'
        f'msgid "{b}"\nmsgid_plural "{marking(c, "<b>", "</b>")}"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    )


def as_xliff(a, b, c):
    sources = [
        marking(a, '<g id="1">', "</g>"),
        marking(b, '<x id="2"/> ', ""),
        marking(c, '<bx id="3"/>', '<ex id="3"/>'),
    ]
    units = "".join(f'<trans-unit id="{n}"><source>{one}</source></trans-unit>' for n, one in enumerate(sources))
    return f'<xliff version="1.2"><file source-language="en"><body>{units}</body></file></xliff>'


def as_json(a, b, c):
    return json.dumps({"a": marking(a, "{name} ", ""), "b": [{"c": f"{{n, plural, one {{{b}}} other {{# {c}}}}}"}, 3]})


def as_srt(a, b, c):
    first, rest = a.split(" ", 1)
    cues = [first, rest, f"- {b}\n- {c}", f"<i>{a}</i>"]
    return "".join(f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n},900\n{text}\n\n" for n, text in enumerate(cues))


def as_vtt(a, b, c):
    return "WEBVTT\n\nNOTE The dog\n\n" + re.sub(r",(\d00)", r".\1", as_srt(a, b, c))


def run(text, formatting=""):
    return f'<w:r {W}><w:rPr>{formatting}</w:rPr><w:t xml:space="preserve">{escape(text)}</w:t></w:r>'


def as_docx(a, b, c):
    made = docx.Document()
    made.sections[0].header.paragraphs[0].text = made.add_table(1, 1).cell(0, 0).text = a
    first, second, rest = b.split(" ", 2)
    paragraph = made.add_paragraph(f"{first} ")
    paragraph.add_run(second).bold = True
    made.add_comment(paragraph.add_run(f" {rest}\t"), c)
    paragraph._p.append(parse_xml(f'<w:hyperlink {W} w:anchor="top">{run(c, "<w:i/>")}</w:hyperlink>'))
    made.save(file := io.BytesIO())
    return file.getvalue()


def elements(text):
    tree = html5lib.parse(text, namespaceHTMLElements=False)
    return Counter((one.tag, one.get("href"), one.get("src"), *sorted(one.attrib)) for one in tree.iter())


def syntax(text):
    return sorted(re.findall(r"%[^%]|[{}]|</?\w+>|\n", text.replace("%%", "")))


def po_structure(text):
    entries = polib.pofile(text)
    for entry in entries:
        sources, targets = [entry.msgid, entry.msgid_plural], list(entry.msgstr_plural.values()) or [entry.msgstr]
        for source, target in zip(sources, targets, strict=False) if any(targets) else ():
            is_format = "c-format" in entry.flags
            assert syntax(target if is_format else target.replace("%", "")) == syntax(source)
    return [(entry.msgid, entry.msgid_plural, entry.msgctxt) for entry in entries]


def xliff_structure(text):
    units = list(etree.fromstring(text).iter("trans-unit"))
    for unit in units:
        codes = [Counter((one.tag, one.get("id")) for one in side.iterdescendants()) for side in unit]
        assert codes[0] == codes[-1]
    return [etree.tostring(unit[0], with_tail=False) for unit in units]


def json_structure(text):
    data = json.loads(text)
    assert re.fullmatch(r"\{n, plural, one \{[^{}]*[^{}']\} other \{[^{}]*[^{}']\}\}", data["b"][0]["c"])
    return list(data), re.findall(r"\{.*\}", data["a"]), data["b"][1:], data["b"][0]["c"].replace("'#'", "").count("#")


def docx_structure(data):
    made = docx.Document(io.BytesIO(data))
    parts = [made.element, made.sections[0].header._element, made.comments._comments_elm]
    names = Counter(etree.QName(one).localname for part in parts for one in part.iter())
    return {name: min(count, 1) if name in "bi" else count for name, count in names.items() if name not in "r t rPr"}


SAMPLES = {
    "markdown": (as_markdown, lambda text: elements(markdown.markdown(text, extensions=["tables"]))),
    "html": (as_html, elements),
    "po": (as_po, po_structure),
    "xliff": (as_xliff, xliff_structure),
    "json": (as_json, json_structure),
    "srt": (as_srt, lambda text: [(one.start, one.end, re.findall("<.*?>", one.content)) for one in srt.parse(text)]),
    "vtt": (as_vtt, lambda text: [(one.start, re.findall("<.*?>", one.raw_text)) for one in webvtt.from_string(text)]),
    "docx": (as_docx, docx_structure),
}
