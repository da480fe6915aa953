"""Text as people write it: numbers, odd spaces, capitals, quotations, and what a model must not add."""

import pytest
from builders import ENGLISH, GERMAN, hf_dual, new_pair, train
from stand_ins import marked, writing

from hf_dual import DualModel
from hf_dual.data.spans import SpanFinder
from hf_dual.text.doubts import Doubt
from hf_dual.text.layout import lay_out
from hf_dual.text.numbers import Numbers
from hf_dual.text.translator import LineTranslator


@pytest.fixture(scope="module")
def translator(pair_folder):
    return LineTranslator.open(DualModel.from_pretrained(pair_folder), "de")


def texts(translator, *lines):
    return [result.text for result in translator.translate(lines)]


@pytest.mark.parametrize(
    "figure",
    ["4827", "03591 550-102", "-5", "0.05", "1,250.5", "≤ 5", "1½", "§ 12", "m²", "№ 4", "21 ℃", "9 ㎡", "A4", "7"],
)
def test_a_pair_that_has_seen_no_figure_keeps_it(translator, figure):
    (result,) = translator.translate([f"The dog sees {figure} cats."])
    assert figure in result.text and "Hund" in result.text and result.doubts <= {Doubt.PLACED, Doubt.LOOP}


@pytest.mark.parametrize(
    ("source", "translation", "is_kept"),
    [
        ("0.05", "0,5", False),
        ("-5", "5", False),
        ("1.5", "5,1", False),
        ("1.250", "1250", False),
        ("03591", "3591", False),
        ("1,000", "1", False),
        ("5 and 5", "5", False),
        ("1,250", "1.250", True),
        ("1,250", "1 250", True),
        ("10-12", "10 bis 12", True),
        ("10/3/2020", "03.10.2020", True),
        ("9:30", "9.30", True),
    ],
)
def test_the_value_of_a_number(source, translation, is_kept):
    assert (not Numbers(("en", "de")).compare(source, translation).lost) is is_kept


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("de", ["Ein Mann feiert seinen 50. Geburtstag im Garten."]),
        ("de", ["Der Junge trägt die Nummer 7.", "Ein Hund läuft."]),
        ("de", ["Er wurde 2020 geboren, im Mai 2020.", "Peter kam als 3. Kind."]),
        ("de", ["„Komm!“, sagte er."]),
        ("hr", ["Došao je 3. svibnja 2020. godine."]),
        ("hsb", ["Dnja 3. 10. 1990 bě swjedźeń.", "Wón přińdźe."]),
        ("sv", ["Det är t.ex. bra."]),
        ("fr", ["M. Dupont est là.", "Il dort."]),
        ("en", ['"Go!" he said.', "Take vitamin A.", "The dog (a pug. Or not) didn't."]),
        ("en", ["So did I . . . and then we left."]),
        ("ko", ["그는 “좋다.”라고 말했다.", "그는 “싫다.” 라고 했다."]),
        ("ja", ["彼は「行く。」と言った。"]),
        ("hi", ["वे बच्चे हैं ... वे खेलते हैं।"]),
        ("km", ["ឆ្កែរត់។", "ឆ្មាដេក។"]),
        ("bo", ["ཁྱི་རྒྱུག་གི་འདུག།", "ཞི་མི་ཉལ་གྱི་འདུག།"]),
    ],
)
def test_where_a_sentence_ends(language, sentences):
    line = " ".join(sentences).replace(" .", "\u00a0.")
    assert [one.text for one in lay_out(line, language, SpanFinder()).sentences] == sentences


@pytest.mark.parametrize("shape", ['"{} {} {}"', "({} {} {})", "„{}“ «{} {}»", "‘{} {}’ [{}]"])
def test_marks_around_sentences_are_copied(translator, shape):
    assert texts(translator, shape.format(*ENGLISH[:3])) == [shape.format(*texts(translator, *ENGLISH[:3]))]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace(" ", "\u00a0"),
        lambda text: text.replace(" ", "  \u2009"),
        lambda text: text.replace(" ", "&nbsp;"),
        lambda text: f"\u200f{text}",
        lambda text: text.replace("e", "e\u00ad"),
        lambda text: text.replace("e", "e&shy;"),
        lambda text: text.replace("e", "&#101;"),
        lambda text: text.replace("e", "ｅ"),
        lambda text: text.replace("o", "o<wbr>", 1),
    ],
)
def test_the_model_reads_the_clean_sentence(translator, spoil):
    spoilt = texts(translator, *map(spoil, ENGLISH[:10]))
    assert [text.replace("<wbr>", "") for text in spoilt] == texts(translator, *ENGLISH[:10])


def test_training_reads_the_clean_sentence_too(tmp_path):
    pairs = [("The\u00a0do\u00adg.", "\u200fDer\u202fHund.")], [("The dog.", "Der Hund.")]
    spoilt, clean = (train(new_pair(), tmp_path, rows).model.forward_model.lm_head.weight for rows in pairs)
    assert spoilt.equal(clean)


def test_capitals(translator):
    assert texts(translator, *map(str.upper, ENGLISH[:10])) == [
        text.upper() for text in texts(translator, *ENGLISH[:10])
    ]
    with writing(marked) as read:
        results = texts(translator, "The BLACK dog of NASA", "The Black Horse Sees a Girl", "SEE <b>{name}</b> TODAY")
    assert read == ["The black dog of NASA", "The black horse sees a girl", "See X1 today"]
    assert results[0] == "Theö BLACKÖ dogö ofö NASAö" and results[2] == "SEEÖ <b>{name}</b> TODAYÖ"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("The children<sup>1</sup> play", "Theö childrenö<sup>1</sup> playö"),
        ("It has 5 m<sup>2</sup> of H<sub>2</sub>O", "Itö hasö 5 m<sup>2</sup> ofö H<sub>2</sub>O"),
        ("A caf&#233; and a &lt;table&gt;", "Aö caféö andö aö &lt;table&gt;"),
        ("I didn`t and didn`t", "Iö didnö'tö andö didnö'tö"),
        ('A <span translate="no">Blue House</span> is', 'Aö <span translate="no">Blue House</span> isö'),
        ('A <i class="x notranslate">Blue</i> is', 'Aö <i class="x notranslate">Blue</i> isö'),
        ("Ask @marta_k, #winterfun or $name", "Askö @marta_k, #winterfun orö $name"),
        (
            "Open C:\\Users\\anna.\\nThen /etc/hosts and/or a_b",
            "Openö C:\\Users\\anna.\\nThenö /etc/hosts andö/orö a_b",
        ),
    ],
)
def test_what_is_no_word_stays(translator, line, expected):
    with writing(marked):
        assert texts(translator, line) == [expected]


@pytest.mark.parametrize("invented", ["%s", "{x}", "<b>", "]]>", "http://a.org", "X3", "<<b>b>", "}"])
def test_the_model_adds_no_markup(translator, invented):
    with writing(lambda text: f"=Der {invented} Hund."):
        assert texts(translator, "The dog.", "<p>The dog.</p>")[0].replace(" b ", " ") == "Der Hund."


def test_a_sentence_in_the_target_language_is_kept(trained):
    """This pair has no language models, so py3langid judges."""
    bare = LineTranslator.open(trained.with_language_models([]), "de")
    german = "Die Katze schläft im Garten."
    mixed, named = bare.translate([f"{ENGLISH[0]} {german}", "Müller visited Düsseldorf."])
    assert mixed.text == f"{texts(bare, ENGLISH[0])[0]} {german}" and mixed.doubts == {Doubt.TRANSLATED}
    assert Doubt.TRANSLATED not in named.doubts


def test_the_language_models_judge_where_there_are_any(translator, monkeypatch):
    for lm, known in zip(translator.judge.lms, (ENGLISH, GERMAN), strict=True):
        words = set(" ".join(known).split())
        monkeypatch.setattr(
            lm, "score", lambda rows, own=words: [sum(-1 if w in own else -9 for w in r.split()) for r in rows]
        )
    assert translator.judge.are_translated([GERMAN[0], ENGLISH[0]]) == [True, False]


def test_what_the_tokenizer_lacks_is_carried_over_and_unk_is_shown(published):
    pair = DualModel.from_models(*[published("t5")] * 2, source_lang="en", target_lang="de")
    with writing(marked) as read:
        (result,) = LineTranslator.open(pair, "de").translate(["The dog sees Dvořák."])
    assert read == ["The dog sees X1."] and (result.text, result.doubts) == (
        "Theö dogö seesö Dvořák.",
        {Doubt.UNREADABLE},
    )
    assert pair.xy.decode(pair.xy.encode_targets(["Der Hřund."])) == ["Der H\ufffdund."]


def test_doubts_name_their_lines(pair_folder):
    with writing(lambda text: {"A cat.": "", "A bird.": "Ein V\ufffdgel."}.get(text, "Hund.")):
        _, out, err = hf_dual("translate", pair_folder, "--to", "de", stdin="A cat.\nA dog.\nA bird.\nA cat.\n")
    assert out.splitlines() == ["A cat.", "Hund.", "Ein V\ufffdgel.", "A cat."]
    assert "Check lines 1, 4: the model gave no translation" in err and "Check line 3: the model could not write" in err
