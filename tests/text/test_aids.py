"""Glossaries, translation memories and confidence."""

import json

import polib
import pytest
from builders import ENGLISH, GERMAN, PAIRS, fail, hf_dual, succeed, write_aligned
from lxml import etree
from stand_ins import marked, writing
from transformers import pipeline

from hf_dual import DualModel, InputError
from hf_dual.data.words import split_words
from hf_dual.documents.translation import translated
from hf_dual.text import resources
from hf_dual.text.glossary import Entry, Glossary
from hf_dual.text.translator import LineTranslator


@pytest.fixture(scope="module")
def pair(pair_folder):
    return DualModel.from_pretrained(pair_folder).with_language_models([])


def translate(pair, lines, to="de", **options):
    return [result.text for result in LineTranslator.open(pair, to, **options).translate(lines)]


@pytest.mark.parametrize(
    ("language", "terms", "sentence", "found"),
    [
        ("en", ["storage", "storage box", "box"], "Storage boxes and a box", ["storage box", "box"]),
        ("en", ["a b", "b c d"], "a b c d", ["b c d"]),
        ("en", ["create", "car", "IT", "policy"], "Creating it with a card needs policies", ["create", "policy"]),
        ("en", ["Space", "space"], "A Space and a space", ["Space", "space"]),
        ("de", ["Speicher"], "Wir speichern die Daten des Speichers", ["Speicher"]),
        ("hsb", ["serbska šula", "dom", "kniha"], "W serbskich šulach je domizna z knihami", ["serbska šula", "kniha"]),
        ("zh", ["存储"], "打开存储空间", ["存储"]),
    ],
)
def test_the_longest_term_matches_in_any_form(language, terms, sentence, found):
    glossary = Glossary([Entry(term, "x", 1) for term in terms], (language, "fr"), str)
    assert [match.term.source for match in glossary.matches(split_words(sentence))] == found


def test_a_pair_that_cannot_copy_uses_a_term_in_place_of_its_own_word(pair):
    lines = [x for x, y in PAIRS if x.count(" dog ") == 1 and " Hund " in y and "dogs" not in x][:8]
    plain, ruled = translate(pair, lines), translate(pair, lines, glossary={"dog": "Köter"})
    assert all("Köter" in text for text in ruled) and sum("Hund" in text for text in ruled) <= 1, (lines, ruled)
    assert sum(a.replace("Hund", "Köter") == b for a, b in zip(plain, ruled, strict=True)) >= 5
    assert translate(pair, lines, glossary={"dog": "Hund", "unicorn": "Einhorn"}) == plain


def test_a_model_that_copies_reads_the_term_and_markup_stays(pair):
    with writing(lambda text: text.replace("The", "Die")) as read:
        assert translate(pair, ["The <b>stores</b> {n}"], glossary={"store": "Ablage"}) == ["Die <b>Ablage</b> {n}"]
    assert read == ["The stores X1", "The Ablage X1"]


def test_the_models_choose_the_ending(pair):
    with writing(lambda text: "Die Hunde schlafen."):
        translator = LineTranslator.open(pair, "de", glossary={"horse": "Pferd"})
        assert translator.translate(["The horses sleep."])[0].text == "Die Pferde schlafen."


def test_a_term_that_cannot_be_placed_is_named_by_line(pair_folder, write, monkeypatch):
    monkeypatch.setattr("hf_dual.text.terms.TermPlacer._options", lambda *_: {})
    flags = ["--to", "de", "--glossary", write("g.tsv", "dog\tWauwau\n")]
    said = hf_dual("translate", pair_folder, *flags, stdin="The cat sleeps.\nThe dog sleeps.\n")[2]
    assert "Check line 2: the glossary's term 'Wauwau' could not be placed" in said


TBX = """<tbx><text><body><conceptEntry id="1">
<langSec xml:lang="en-US"><termSec><term>dog</term></termSec><termSec><term>hound</term></termSec></langSec>
<langSec xml:lang="de"><termSec><term>Töle</term><termNote>deprecatedTerm-admn-sts</termNote></termSec>
<termSec><term>Köter</term></termSec></langSec></conceptEntry></body></text></tbx>"""


@pytest.mark.parametrize(
    ("name", "content"), [("g.csv", "de;en\nKöter;dog\n"), ("g.tsv", "dog\tKöter\n"), ("g.tbx", TBX)]
)
def test_a_glossary_serves_both_directions(pair, write, name, content):
    path = write(name, content)
    for to, sentence, wanted in (("de", "Two dogs", "Köter"), ("en", "Des Köters", "dog")):
        (match,) = LineTranslator.open(pair, to, glossary=path).glossary.matches(split_words(sentence))
        assert match.term.targets == [wanted]


@pytest.mark.parametrize("terms", [{"the old dog": "der alte Köter"}, {"der alte Köter": "the old dog"}])
def test_a_dict_is_read_in_the_order_that_its_words_suggest(pair, terms):
    assert LineTranslator.open(pair, "en", glossary=terms).glossary.matches(split_words("Da ist der alte Köter"))


@pytest.mark.parametrize(
    ("flag", "name", "content", "message"),
    [
        (
            "glossary",
            "g.tsv",
            "en\tde\ndog\tHund\ncat\tKatze\ndog\tKöter\n",
            "line 2 ('dog' → 'Hund') and line 4 ('dog' → 'Köter')",
        ),
        ("glossary", "g.tsv", "en\tde\ndog\tHund\ncat\t\n", "line 3 ('cat' → '')"),
        ("glossary", "g.tsv", "dog\tHund\ncat\tKatze\nbird\n", "line 3: the row has 1 columns"),
        ("glossary", "g.tbx", TBX.replace("</langSec>", "", 1), "line 4: broken XML"),
        ("memory", "m.jsonl", '{"en": "a", "de": "b"}\n{"en"', "line 2"),
    ],
)
def test_a_faulty_file_is_named_with_its_lines(flag, name, content, message, pair_folder, write):
    assert message in fail("translate", pair_folder, "--to", "de", f"--{flag}", write(name, content), stdin="A dog.")


def test_synonyms_are_no_contradiction_on_the_way_back(pair, write):
    glossary = LineTranslator.open(pair, "en", glossary=write("g.tsv", "en\tde\ndog\tHund\nhound\tHund\n")).glossary
    assert not glossary.unused(glossary.matches(["Hund"]), "A hound")
    with pytest.raises(InputError, match="entry 1"):
        LineTranslator.open(pair, "de", glossary=[("dog", "Hund"), ("dog", "Köter")])


MEMORY = [
    ("Close the door.", "Alt."),
    ("Close the door.", "Tür zu!"),
    ("Take 1.5 mg on 3 days.", "An 3 Tagen 1,5 mg nehmen."),
    ("Send {file} to <b>%s</b>.", "An <b>%s</b> {file} senden."),
    ("Wait 2 days.", "Zwei Tage warten."),
    ("Stop. Think.", "Halt, denk nach."),
    ("Move 1 to 1.", "1 nach 1."),
    ("Salt.", "Salz & Pfeffer."),
]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("  Close the\u00a0door. ", "  Tür zu! "),
        ("- Close the door. Go on.", "- Tür zu! Goö onö."),
        ("Take 1,200.25 mg on 14 days.", "An 14 Tagen 1.200,25 mg nehmen."),
        ('Send {name} to <a href="x">%d</a>.', 'An <a href="x">%d</a> {name} senden.'),
        ("Send {name} to %s.", "An %s {name} senden."),
        ("<i>Close the door.</i>", "<i>Tür zu!</i>"),
        ("Stop. Think.", "Halt, denk nach."),
        ("Wait 2 days.", "Zwei Tage warten."),
        ("<p>Salt. Go.</p>", "<p>Salz &amp; Pfeffer. Goö.</p>"),
        ("Stop.\tThink.", "Stopö.\tThinkö."),
        ("Wait 5 days.", "Waitö 5 daysö."),
        ("Move 2 to 3.", "Moveö 2 toö 3."),
        ("Close the doors.", "Closeö theö doorsö."),
    ],
)
def test_the_memory_answers_where_only_variables_differ(pair, line, expected):
    with writing(marked):
        assert translate(pair, [line], memory=MEMORY) == [expected]


def test_the_latest_unit_wins_and_a_document_says_which_are_from_the_memory(pair, write):
    unit = '<tu changedate="{}"><tuv xml:lang="en"><seg>A dog.</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>'
    tmx = write(
        "m.tmx",
        f"<tmx><body>{unit.format('20240101T', 'Neu &amp; gut.')}{unit.format('20200101T', 'Alt.')}</body></tmx>",
    )
    assert translate(pair, ["Neu & gut."], "en", memory=tmx) == ["A dog."]
    translator = LineTranslator.open(pair, "de", memory=[write("old.tsv", "en\tde\nA dog.\tUralt.\n"), tmx])
    po, _ = translated(b'#: a.c\nmsgid "A dog."\nmsgstr ""\n\nmsgid "A cat."\nmsgstr ""\n', "po", "in", translator)
    dog, cat = polib.pofile(po.decode())
    assert (dog.msgstr, dog.tcomment, cat.tcomment) == ("Neu & gut.", "hf-dual: From the translation memory.", "")
    given = b'<xliff><trans-unit><source>A <g id="1">dog</g>.</source></trans-unit></xliff>'
    _, target, note = etree.fromstring(translated(given, "xliff", "in", translator)[0])[0]
    assert "".join(target.itertext()) == "Neu & gut." and len(target) == 1
    assert target.get("state-qualifier") == "leveraged-tm" and "memory" in note.text


def test_the_pipeline_reads_a_memory_once_and_again_when_it_changes(pair_folder, tmp_path, monkeypatch):
    pipe, opened, real = pipeline("dual-translation", model=str(pair_folder)), [], resources.open_corpus
    monkeypatch.setattr(resources, "open_corpus", lambda *args: opened.append(1) or real(*args))
    memory = write_aligned(tmp_path / "m", [("A dog.", "Wau.")])
    for _ in range(2):
        results = pipe(["A dog.", "A cat."], memory=memory)
        assert results[0] == {"translation_text": "Wau.", "from_memory": True} and not results[1]["from_memory"]
    write_aligned(memory, [("A dog.", "Wuff.")])
    assert pipe("A dog.", memory=memory)[0]["translation_text"] == "Wuff." and len(opened) == 2


def test_confidence_has_the_checkers_findings(pair_folder, write, tmp_path):
    memory = write("m.tsv", f"en\tde\n{ENGLISH[1]}\t{GERMAN[2]} 1984\n")
    command = ["translate", pair_folder, "--to", "de", "--confidence", "--memory", memory]
    good, bad = map(json.loads, succeed(*command, stdin=f"{ENGLISH[0]} {ENGLISH[3]}\n{ENGLISH[1]}\n").splitlines())
    assert len(good["sentences"]) == 2 and "numbers" in bad["flags"] and bad["from_memory"]
    assert bad["hallucination_score"] > good["hallucination_score"]
    xliff = f"<xliff><unit><segment><source>{ENGLISH[1]}</source></segment></unit></xliff>"
    notes = etree.fromstring(succeed(*command, "--format", "xliff", stdin=xliff))[0][0]
    assert notes.tag == "notes" and "numbers" in notes[1].text
    assert "an input" in fail(*command, "--output", memory, stdin="A dog.")
