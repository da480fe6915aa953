"""Files as Trados and the Open XML SDK write them, and the codes that gettext has for languages."""

import json
import zipfile
from io import BytesIO

import polib
import pytest
from builders import succeed
from lxml import etree
from stand_ins import document, marked, writing

from hf_dual import DualModel
from hf_dual.data.formats.po import usual_plural_rule
from hf_dual.data.languages import closeness, standard_code
from hf_dual.text.language import LanguageJudge

SOURCES = ["A dog runs.", "A man sleeps.", "A cat eats.", "A bird sings."]


def marks(texts):
    each = '<mrk mtype="seg" mid="{}">{}</mrk>'.format
    return " ".join(each(n, text) if text else f'<mrk mtype="seg" mid="{n}"/>' for n, text in enumerate(texts, 1))


def xliff(targets, statuses=(), state=""):
    target = f"<target{state}>{marks(targets)}</target>" if targets else ""
    definitions = "".join(f'<sdl:seg id="{n}" {status}/>' for n, status in enumerate(statuses, 1))
    return (
        '<xliff version="1.2" xmlns:sdl="s"><file source-language="en" target-language="de"><trans-unit id="u">'
        f"<source>{' '.join(SOURCES)}</source><seg-source>{marks(SOURCES)}</seg-source>{target}"
        f"{f'<sdl:seg-defs>{definitions}</sdl:seg-defs>' * bool(statuses)}</trans-unit></file></xliff>"
    )


TARGETS = ["Ein Hund rennt.", "", "Entwurf.", ""]
TRADOS = ['conf="Translated"', "", 'conf="Draft"', 'locked="true"']


@pytest.mark.parametrize(
    ("content", "kept"),
    [
        (xliff(TARGETS), [0, 2]),
        (xliff(TARGETS, TRADOS), [0]),
        (xliff(TARGETS, ['conf="RejectedTranslation"', "", 'conf="ApprovedSignOff"', ""]), [2]),
    ],
)
def test_a_corpus_has_each_confirmed_segment(write, content, kept):
    rows = map(json.loads, succeed("data", write("a.sdlxliff", content)).splitlines())
    assert [(row["en"], row["de"]) for row in rows] == [(SOURCES[n], TARGETS[n]) for n in kept]


def test_a_new_target_is_a_draft(write):
    unit = '<trans-unit id="{0}"><source>A dog.</source><target state="{0}">{0}</target></trans-unit>'.format
    content = f'<xliff><file source-language="en" target-language="de">{unit("new")}{unit("final")}</file></xliff>'
    assert json.loads(succeed("data", write("a.xlf", content))) == {"en": "A dog.", "de": "final"}


@pytest.mark.parametrize(
    ("targets", "statuses", "expected"),
    [
        (TARGETS, (), [TARGETS[0], marked(SOURCES[1]), TARGETS[2], marked(SOURCES[3])]),
        (TARGETS, TRADOS, [TARGETS[0], marked(SOURCES[1]), TARGETS[2], None]),
        (None, TRADOS, [*map(marked, SOURCES[:3]), None]),
        (TARGETS[:1], (), [TARGETS[0], *map(marked, SOURCES[1:])]),
    ],
)
def test_each_empty_segment_is_filled_unless_it_is_locked(pair, targets, statuses, expected):
    with writing(marked):
        root = etree.fromstring(document(pair, xliff(targets, statuses), "xliff"))
    assert [mark.text for mark in root.find(".//target")] == expected
    if targets and statuses:
        assert [one.get("conf") for one in root.iter("{s}seg")] == ["Translated", "Draft", "Draft", None]


def test_the_parts_of_a_word_document_are_found_by_their_relationships(pair):
    def links(*targets):
        kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        each = (f'<Relationship Type="{kind}/{name}" Target="{path}"/>' for name, path in targets)
        return f"<Relationships>{''.join(each)}</Relationships>"

    part = '<w:{0} xmlns:w="w"><w:p><w:r><w:t>{1}</w:t></w:r></w:p></w:{0}>'.format
    members = {
        "[Content_Types].xml": '<Types><Default Extension="xml" ContentType="application/xml"/></Types>',
        "_rels/.rels": links(("officeDocument", "/word/main.xml")),
        "word/_rels/main.xml.rels": links(("header", "../word/Top%201.xml")),
        "word/main.xml": part("document", "A dog"),
        "word/top 1.xml": part("hdr", "A cat"),
    }
    with zipfile.ZipFile(data := BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    with writing(marked):
        result = zipfile.ZipFile(BytesIO(document(pair, data.getvalue(), "docx")))
    texts = ["".join(etree.fromstring(result.read(name)).itertext()) for name in ("word/main.xml", "word/top 1.xml")]
    assert texts == ["Aö dogö", "Aö catö"]


@pytest.mark.parametrize(
    ("code", "same", "other"),
    [
        ("de", "de_DE_formal", "nl_NL_formal"),
        ("de", "de@formal", "da@formal"),
        ("sr-Latn", "sr@latin", "sr@cyrillic"),
        ("ca", "ca@valencia", "es"),
        ("zh-Hans", "zh_CN", "zh_TW"),
        ("no", "nb_NO", "nn_NO"),
        ("tl", "fil", "ceb"),
        ("pt-BR", "pt", "pt_PT"),
    ],
)
def test_gettexts_codes_name_their_languages(code, same, other):
    assert closeness(code, same) and closeness(same, code) and not closeness(code, other)


def test_a_catalogue_with_a_modifier_is_filled(pair):
    text = 'msgid ""\nmsgstr "Language: de_DE_formal\\n"\n\nmsgid "a"\nmsgstr "b"\n\nmsgid "A dog"\nmsgstr ""\n'
    with writing(marked):
        result = polib.pofile(document(pair, text, "po"))
    assert (result.metadata["Language"], result[1].msgstr) == ("de_DE_formal", "Aö dogö")


@pytest.mark.parametrize("language", ["nb", "no", "fil", "tl"])
def test_the_language_identifier_knows_them_too(pair, language):
    models = ((one.model, one.tokenizer) for one in pair.directions)
    assert LanguageJudge(DualModel.from_models(*models, source_lang="en", target_lang=language), language).can_tell


def test_standard_codes_and_plural_rules():
    codes = {"pt_BR": "pt-BR", "deu_Latn": "de", "zho_Hans": "zh-Hans", "sr_Latn": "sr-Latn", "hsb": "hsb", "no": "no"}
    assert {code: standard_code(code) for code in codes} == codes
    counts = {"gd": 4, "kw": 6, "se": 3, "hsb": 4, "dsb": 4, "rus_Cyrl": 3}
    assert {code: int(usual_plural_rule(code)[9]) for code in counts} == counts
