"""A glossary changes only its own terms, and a memory gives each unit its own translation."""

import polib
import pytest
from stand_ins import marked, writing

from hf_dual import DualModel, InputError
from hf_dual.data.words import split_words
from hf_dual.documents.translation import translated
from hf_dual.text.glossary import Entry, Glossary
from hf_dual.text.translator import LineTranslator


@pytest.fixture(scope="module")
def pair(pair_folder):
    return DualModel.from_pretrained(pair_folder).with_language_models([])


@pytest.mark.parametrize(
    ("language", "term", "having", "lacking"),
    [
        ("en", "booking", "Two bookings failed.", "A girl reads a book."),
        ("en", "add", "She added it.", "Install the add-on."),
        ("en", "organ", "The organs play.", "The organization plays."),
        ("en", "glasses", "Her glasses broke.", "Her glass broke."),
        ("en", "mouse", "Two mice run.", "A mousse melts."),
        ("en", "who", "WHO IS THERE?", "The WHO warns."),
        ("en", "print", "It prints.", "The printer works."),
        ("de", "Buchung", "Die Buchungen fehlen.", "Das Buch fehlt."),
        ("de", "rote Karte", "Nach der roten Karte ging er.", "Nach der Karte ging er."),
        ("es", "casa", "Las casas caen.", "El caso cae."),
        ("zh", "美", "美，是什么？", "美国总统来了。"),
        ("zh", "中国", "中国很大。", "发展中国家很多。"),
        ("th", "ตา", "ตาของเขา", "ตามถนน"),
    ],
)
def test_only_a_term_and_its_inflected_forms_match_as_whole_words(language, term, having, lacking):
    glossary = Glossary([Entry(term, "x", 1)], (language, "fr"), str)
    assert [len(glossary.matches(split_words(text))) for text in (having, lacking)] == [1, 0]


@pytest.mark.parametrize(
    ("term", "written", "expected"),
    [
        ("Chaussee", "Er ist auf der Chausse.", "Er ist auf der Chaussee."),
        ("Chaussee", "Er ist auf den Chausseen.", "Er ist auf den Chausseen."),
        ("Köter", "Ein köter ist da.", "Ein Köter ist da."),
        ("Köter", "Die Nase des köters.", "Die Nase des Köters."),
        ("Köter", "Ein Köterl ist da.", "Ein Köter ist da."),
        ("iPhone", "Ein Iphone ist da.", "Ein iPhone ist da."),
    ],
)
def test_a_term_is_written_as_given_or_in_a_form_that_exists(pair, term, written, expected):
    with writing(lambda text: written):
        (result,) = LineTranslator.open(pair, "de", glossary={"street": term}).translate(["He is on the street."])
    assert (result.text, result.doubts) == (expected, set())


CATALOGUE = r"""
msgid ""
msgstr "Language: de\nPlural-Forms: nplurals=3; plural=n==1 ? 0 : n<5 ? 1 : 2;\n"

msgctxt "month"
msgid "May"
msgstr "Mai"

msgctxt "permission"
msgid "May"
msgstr "Darf"

msgid "%d sheep"
msgid_plural "%d sheep"
msgstr[0] "%d Schaf"
msgstr[1] "%d Schafe"
msgstr[2] "%d Schafen"

msgid "First line\nand the second"
msgstr "Erste Zeile\nund die zweite"

msgid "First line and the second"
msgstr "Nur eine Zeile"
"""


def test_a_catalogue_as_a_memory_fills_its_own_template_exactly(pair, write):
    template, original = polib.pofile(CATALOGUE), polib.pofile(CATALOGUE)
    for entry in template:
        entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
    template.append(polib.POEntry(msgctxt="name", msgid="May"))
    translator = LineTranslator.open(pair, "de", memory=write("m.po", CATALOGUE))
    with writing(marked):
        *filled, other = polib.pofile(translated(str(template).encode(), "po", "in", translator)[0].decode())
        assert [one.text for one in translator.translate(["May"])] == [other.msgstr] == ["Mayö"]
    assert [(one.msgstr, one.msgstr_plural) for one in filled] == [(one.msgstr, one.msgstr_plural) for one in original]


def tmx(*units):
    tuv = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'.format
    body = "".join(f"<tu>{tuv('en', 'The street.')}{''.join(tuv(*one) for one in unit)}</tu>" for unit in units)
    return f"<tmx><body>{body}</body></tmx>"


@pytest.mark.parametrize("is_one_unit", [False, True])
def test_a_memory_gives_the_region_that_is_asked_for(pair, write, is_one_unit):
    variants = [("de-DE", "Die Straße."), ("de-CH", "Die Strasse.")]
    memory = write("m.tmx", tmx(variants) if is_one_unit else tmx(*([one] for one in variants)))
    for to, expected in [*variants, ("de", "Die Straße.")]:
        assert LineTranslator.open(pair, to, memory=memory).translate(["The street."])[0].text == expected
    with pytest.raises(InputError, match="de-AT and de-CH"):
        LineTranslator.open(pair, "de", memory=write("m.tmx", tmx([("de-AT", "Die Gasse.")], variants[1:])))


@pytest.mark.parametrize(
    "status",
    [
        "<min:administrativeStatus>{}Term-admn-sts</min:administrativeStatus>",
        '<termNote type="administrativeStatus">{}Term-admn-sts</termNote>',
        '<termNote type="normativeAuthorization">{}Term</termNote>',
    ],
)
def test_a_term_base_is_read_by_its_statuses_alone(pair, write, status):
    note = '<termNote type="usageNote">Töle is obsolete.</termNote>'
    terms = [f"<term>Töle</term>{status.format('deprecated')}", "<term>Wauwau</term>"]
    terms += [f"<term>Köter</term>{status.format('preferred')}{note}"]
    content = (
        '<tbx xmlns:min="m"><conceptEntry><langSec xml:lang="en"><termSec><term>dog</term></termSec></langSec>'
        f'<langSec xml:lang="de">{"".join(f"<termSec>{one}</termSec>" for one in terms)}</langSec></conceptEntry></tbx>'
    )
    (match,) = LineTranslator.open(pair, "de", glossary=write("g.tbx", content)).glossary.matches(["dog"])
    assert match.term.targets == ["Köter"]
