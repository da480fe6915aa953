"""The rules of the text layer follow the training text, raise doubts, and are off where they do harm."""

import json
import unicodedata
from dataclasses import asdict

import pytest
from builders import ENGLISH, PAIRS, fail, succeed
from stand_ins import document, marked, writing

from hf_dual import DualChecker, DualModel
from hf_dual.check.confidence import checker_for
from hf_dual.data.conventions import Conventions
from hf_dual.data.filters import count_words
from hf_dual.decoding.segments import segments_of
from hf_dual.evaluation.metrics import Metric
from hf_dual.evaluation.rule_check import check_rules
from hf_dual.phrases.corpus import align_corpus
from hf_dual.phrases.decoder import train_phrases
from hf_dual.text.doubts import Doubt
from hf_dual.text.translator import LineTranslator
from hf_dual.training.augmentations import learn_lexicons


def translated(pair, line, to="de"):
    (result,) = LineTranslator.open(pair, to).translate([line])
    return result


def learn(pair, **texts):
    pair.config.conventions = {language: asdict(Conventions.of(sentences)) for language, sentences in texts.items()}


@pytest.mark.parametrize("line", ["警方表示 FBI 和 CIA 将调查。", "ᎣᏏᏲ ᏂᎦᏓ.", "ตำรวจ NATO และ UNESCO", "FBI, CIA."])
def test_what_only_looks_like_shouting_gets_ordinary_case(trained, line):
    with writing(lambda text: "Die Polizei kommt."):
        assert translated(trained, line).text == "Die Polizei kommt."


def test_the_case_of_a_language_is_that_of_its_training_text(trained):
    with writing(lambda text: "Der Hund ძაღლი.") as read:
        assert translated(trained, "THE DOG SLEEPS.").text == "DER HUND ძაღლი."
        learn(trained, en=[text.upper() for text in ENGLISH], de=["der hund"])
        assert translated(trained, "THE DOG SLEEPS.").text == "Der Hund ძაღლი."
    assert read == ["The dog sleeps.", "THE DOG SLEEPS."]


@pytest.mark.parametrize(
    ("rows", "source", "expected"),
    [
        ([("Dog sleeps", "ძაღლს სძინავს")], "Dog sleeps", "ძაღლს სძინავს"),
        ([("ძაღლს სძინავს", "dog sleeps"), ("რექსი", "Rex")], "ძაღლს სძინავს", "Dog sleeps"),
        ([("抓", "arrested"), ("人", "people")], "抓12", "arrested 12"),
        ([("Ti7", "that"), ("sqaycw", "man")], "Ti7 sqaycw X1", "that man X1"),
    ],
)
def test_the_phrase_table_writes_the_target_as_its_text_does(rows, source, expected):
    decoder = train_phrases(align_corpus(rows * 5), [y for _, y in rows * 5])
    assert decoder.translate([source])[0][0].text == expected


def test_the_model_reads_the_letters_and_names_that_it_has_learnt(trained):
    line = "ตำรวจพบ The Old Black Horse Club ที่นี่วันนี้และเมื่อวาน"
    learn_lexicons(trained, [(line, "Der Hund.")] * 3)
    with writing(marked) as read:
        translated(trained, line)
    assert read[0] == line


def test_spacing_and_quotation_marks_are_the_target_languages(trained):
    with writing(lambda text: "他走了。"):
        assert translated(trained, "He left. She won.").text == "他走了。他走了。"
        learn(trained, en=ENGLISH, de=["他说 „好“。 她 走了。"] * 10 + ["好。 走。"] * 10)
        assert translated(trained, '"He left. She won."').text == "„他走了。 他走了。“"


def test_a_long_sentence_is_cut_at_its_clauses_and_loses_nothing(trained):
    learn(trained, en=ENGLISH, de=[y for _, y in PAIRS])
    rows = [(x, y) for x, y in PAIRS if 7 <= len(x.split()) <= 9 and "," not in x and x[-1] == "."][:8]
    line = ", ".join(x[:-1] for x, _ in rows) + "."
    result = translated(trained, line)
    assert 0.85 < len(result.text.split()) / sum(len(y.split()) for _, y in rows) < 1.15
    assert result.text.count(",") >= 7 and result.text.count(".") == 1 and Doubt.SHORT not in result.doubts


@pytest.mark.parametrize("text", ["dog " * 300, "猫が寝る" * 200, "a, b c d e; " * 90, "x" * 4000])
def test_any_text_is_cut_to_the_trained_length(trained, text):
    conventions, text = Conventions(usual_words=12, most_words=20), text.strip()
    pieces = segments_of(trained.xy, conventions, text, len(trained.xy.encode_sources([text])[0]))
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert max(map(count_words, pieces)) <= 20 and max(map(len, pieces)) <= 400


@pytest.mark.parametrize(
    ("written", "doubt"),
    [("Der Hund.", Doubt.SHORT), ("Der alte Hund sieht <b> heute die Katze im Garten.", Doubt.SYNTAX)],
)
def test_what_may_have_lost_meaning_is_a_doubt(trained, written, doubt):
    with writing(lambda text: written):
        assert translated(trained, "The old dog sees the black cat in the garden today.").doubts == {doubt}


@pytest.mark.parametrize(
    ("line", "read", "expected"),
    [
        ("A **dog** runs.", "A dog runs.", "Aö **dogö** runsö."),
        ("A *dog* and ~~a cat~~ or __birds__", "A dog and a cat or birds", "Aö *dogö* andö ~~aö catö~~ orö __birdsö__"),
        ("See [the garden](a_b.md) now.", "See the garden now.", "Seeö [theö gardenö](a_b.md) nowö."),
        ("See [dogs](https://a.org/x).", "See dogs.", "Seeö [dogsö](https://a.org/x)."),
        ("Send [X24X] to [X3X].", "Send X1 to X4.", "Sendö [X24X] toö [X3X]."),
        ("It is 2 * 3 * 4 or a*b*c.", "It is 2 * 3 * 4 or a*b*c.", "Itö isö 2 * 3 * 4 orö aö*bö*cö."),
    ],
)
def test_light_markup_is_kept_in_lines_and_messages(trained, line, read, expected):
    with writing(marked) as seen:
        assert translated(trained, line).text == expected and seen[0] == read
        assert json.loads(document(trained, json.dumps({"a": line}), "json")) == {"a": expected}
        assert f'msgstr "{expected}"' in document(trained, f'msgid "{line}"\nmsgstr ""\n', "po")


def test_decomposed_text_is_read_as_composed(published):
    pair = DualModel.from_models(*[published("t5")] * 2, source_lang="en", target_lang="de")
    with writing(marked):
        composed, decomposed = (
            translated(pair, unicodedata.normalize(form, "Der Bär läuft.")) for form in ("NFC", "NFD")
        )
    assert decomposed[:2] == composed[:2] and composed.text == "Derö Bärö läuftö."


@pytest.mark.parametrize("name", ["out.tmx", "out.docx", "out.po", "out.json.gz"])
def test_lines_are_not_written_under_the_name_of_another_format(pair_folder, write, name):
    source = write("in.txt", "A dog.\n")
    for given in (["--input", source], [], ["--input", source, "--format", "text"]):
        message = fail(
            "translate", pair_folder, "--to", "de", *given, "--output", source.with_name(name), stdin="A dog."
        )
        assert "plain lines of text, and not" in message and not source.with_name(name).exists()
    succeed(
        "translate",
        pair_folder,
        "--to",
        "de",
        "--input",
        source,
        "--n_best",
        1,
        "--output",
        source.with_name("n.jsonl"),
    )


def test_unknown_and_untranslated_words_are_marked_and_flagged(trained):
    learn_lexicons(trained, PAIRS)
    rows = [
        ("The dog sees the fisherman.", "Der Hund sieht den fisherman."),
        ("The office sleeps.", "Der Hund schläft."),
    ]
    copied, guessed, right = checker_for(LineTranslator.open(trained, "de")).findings([*rows, PAIRS[0]])
    assert {"unknown", "untranslated"} <= set(copied.flags) and (" fisherman", True) in copied.translation
    assert "unknown" in guessed.flags and guessed.unknown_words == ["office"] and (" office", True) in guessed.source
    assert not {"unknown", "untranslated"} & set(right.flags) and not any(mark for _, mark in right.translation)
    others = DualChecker(trained, "de").check(
        ["The office sleeps.", "Rex sleeps."], ["Das Büro schläft.", "Rex schläft."]
    )
    assert not {"unknown", "untranslated"} & {flag for one in others for flag in one["flags"]}


def test_a_rule_that_loses_is_turned_off_for_that_direction_alone(trained, tmp_path):
    """In this corpus a source in capitals has an ordinary translation, so putting that in capitals is wrong."""
    validation = [(x.upper(), marked(x.upper())[0] + marked(x.upper())[1:].lower()) for x in ENGLISH[:20]]
    with writing(lambda text: marked(text).capitalize()):
        there, back = check_rules(trained, validation, Metric("bleu"))
        trained.save_pretrained(tmp_path)
        assert translated(DualModel.from_pretrained(tmp_path), validation[0][0]).text == validation[0][1]
    assert trained.config.rules_off == {"en-de": ["capitals"]} and "off" not in back
    assert "bare decoder 100.00" in there and "capitals did harm and are off, which gives 100.00" in there
