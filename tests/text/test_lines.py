"""Paragraphs, markup, placeholders and loops, in the command and the pipeline."""

import gzip
import json
from collections import Counter
from unittest import mock
from xml.etree import ElementTree

import pytest
import torch
from builders import ENGLISH, GERMAN, PAIRS, fail, hf_dual, succeed
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import pipeline

from hf_dual import InputError
from hf_dual.data.spans import SpanFinder
from hf_dual.data.words import split_words
from hf_dual.decoding.decoder import translate
from hf_dual.decoding.word_scores import WordScorer
from hf_dual.engines.choice import open_engines
from hf_dual.text.doubts import Doubt
from hf_dual.text.layout import lay_out
from hf_dual.text.loops import loops
from hf_dual.text.placement import Placer, Question, relative_position
from hf_dual.text.translator import LineTranslator

PROTECTED = [
    "https://example.com/a_(b)?c=d#e",
    "www.example.org/x",
    "anna.b+c@example.co.uk",
    "{name}",
    "{{ user.name }}",
    "${HOME}",
    "{n, number, integer}",
    "%(n)s",
    "%2$s",
    "%.2f",
    "`rm -r. Now`",
    "<code>a. B</code>",
    "👩‍👩‍👧",
    "🇩🇪",
    "👍🏽",
    "<x id='1'/>",
    "<!-- a. B -->",
    "&#169;",
]


@pytest.fixture(scope="module", params=["transformers", "ctranslate2"])
def pipe(pair_folder, request):
    translator = pipeline("dual-translation", model=str(pair_folder), engine=request.param)
    return lambda lines, **options: [one["translation_text"] for one in translator(lines, **options)]


@pytest.fixture(scope="module")
def translator(pair_folder):
    return pipeline("dual-translation", model=str(pair_folder))


def layout(line, language="en", **options):
    return lay_out(line, language, SpanFinder(), **options)


def tags(text):
    return Counter((one.tag, *one.attrib.values()) for one in ElementTree.fromstring(f"<root>{text}</root>").iter())


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", ["Dr. Smith lives in the U.S. and runs.", "Does he?", "Open file.Name now!"]),
        ("de-AT", ["Am 3. Mai kam z. B. Dr. Müller.", "Er ging."]),
        ("zh", ["你好。", "我很好！", "谢谢"]),
        ("src", ["One dog.", "Two dogs."]),
    ],
)
def test_sentences_are_found(language, sentences):
    line = ("" if language == "zh" else "  ").join(sentences)
    assert [one.text for one in layout(line, language).sentences] == sentences
    assert [one.text for one in layout(line, language, split=False).sentences] == [line.replace("  ", " ")]


def test_sentences_without_spaces_between_them_get_some_where_the_target_needs_them():
    assert layout("你好。谢谢。", "zh").filled(["Hello.", "Thanks."]) == "Hello. Thanks."
    assert layout("你好。谢谢。", "zh").filled(["やあ。", "どうも。"]) == "やあ。どうも。"


def test_a_line_is_its_sentences_with_its_own_spacing_and_bullets(pipe):
    shapes = [
        "  - {}  {}\t{} ",
        "12. {}\n\n> > • {} {}",
        "<ul><li>{}</li><li><b>{}</b></li></ul>{}<br>",
        "🎉 {} {} 42. {}",
    ]
    assert pipe([shape.format(*ENGLISH[:3]) for shape in shapes]) == [s.format(*pipe(ENGLISH[:3])) for s in shapes]


def test_clean_lines_and_no_split_give_what_the_search_gives(pipe, trained, engine):
    lines = [*ENGLISH[:20], " ".join(ENGLISH[:2])]
    expected = [best.text for (best,) in translate(trained, lines, "de", engine=engine)]
    assert pipe(lines, no_split=True) == expected and pipe(lines)[:-1] == expected[:-1] != []
    assert pipe(lines)[-1] != expected[-1]


def test_a_line_without_words_is_copied(pipe):
    lines = ["-", "42", "  3.5 % ", "-----", "* * *", "…?!", "<hr/>", "<b>7</b>", "{a} {b}", *PROTECTED]
    assert pipe(lines) == lines


def test_protected_spans_come_through_a_pair_that_never_saw_any(pipe):
    lines = [shape.format(span) for span in PROTECTED for shape in ("The dog {} sleeps.", "{} sees the cat ({{0}}).")]
    for span, output in zip((span for span in PROTECTED for _ in "ab"), pipe(lines), strict=True):
        assert output.count(span) == 1 and "X1" not in output and len(output) > len(span) + 5


def test_text_that_only_looks_like_a_span_is_left_to_the_model():
    for line in ("A 5% discount, 100%ig, 20%off.", "If a < b and c > d.", "It costs $5 at 10:30, e.g. here.", "R&D."):
        assert SpanFinder().find(line) == []
    assert (
        layout("请访问https://example.com/中文，或写信给a@b.cn了解。", "zh").sentences[0].text
        == "请访问X1，或写信给X2了解。"
    )


def test_a_users_own_patterns(pipe):
    (output,) = pipe(["The Acme Pro 9 sees <b>the #dog</b>."], protect=[r"Acme \w+ \d", r"#\w+<?", "z*"])
    assert output.count("Acme Pro 9") == output.count("#dog") == 1 and tags(output) == tags("<b/>")
    with pytest.raises(InputError, match=r"'\(' is none"):
        pipe(["A dog."], protect="(")


def test_stand_ins_must_come_back_once_whole_and_in_a_usable_order():
    (sentence,) = layout("Send %d X1 files to %s at https://example.com now.").sentences
    assert sentence.text == "Send X2 X1 files to X3 at X4 now."
    assert sentence.is_kept_by(good := "Unter X4 jetzt X2 X1-Dateien an X3 senden.")
    assert sentence.finished(good, {}) == "Unter https://example.com jetzt %d X1-Dateien an %s senden."
    for bad in ("X2 an X3.", "X2 X2 an X3 unter X4.", "An X3 X2 unter X4.", "X2 an X3 auf der X4-Seite."):
        assert not sentence.is_kept_by(bad)


def test_the_model_reads_entities_as_characters_and_its_own_are_escaped():
    (sentence,) = layout("Tom &amp; Jerry&#39;s caf&eacute;").sentences
    assert sentence.text == "Tom & Jerry's café" and sentence.finished("a & <b", {}) == "a &amp; &lt;b"
    assert layout("Tom & Jerry").sentences[0].finished("a & b", {}) == "a & b"


def test_tags_follow_their_words_where_the_order_changes(trained):
    placer, right = Placer(trained, "de"), Counter()
    for english, german in PAIRS[:120]:
        source, target = split_words(english), split_words(german)
        for word, translation in {" dog": " Hund", " cat": " Katze", " today": " heute", " sees": " sieht"}.items():
            if source.count(word) == target.count(translation) == 1:
                question = Question(source, target, (at := source.index(word), at + 1))
                wanted = (target.index(translation), target.index(translation) + 1)
                right.update(
                    all=1,
                    ours=placer.locate([question])[0][0] == wanted,
                    by_position=relative_position(question) == wanted,
                )
    assert right["all"] >= 20 and right["ours"] > max(right["by_position"], 0.7 * right["all"]), right


@pytest.mark.parametrize(
    ("line", "translation", "expected"),
    [
        ("<b>Rex</b> sees <i>Tom</i>.", "Tom sieht Rex.", "<i>Tom</i> sieht <b>Rex</b>."),
        ("Hi <a><b>Rex</b> Tom</a>, go 🎉!", "Geh, Rex Tom!", "Geh, <a><b>Rex</b> Tom</a> 🎉!"),
        ("Use Acme® now", "Nun Acme nutzen", "Nun Acme® nutzen"),
        ("Go <b>🎉 Rex</b> go", "Los Rex los", "Los <b>🎉 Rex</b> los"),
        ("See <b>Rex</b>.", "", "<b></b>"),
    ],
)
def test_marks_are_put_back_with_fitting_spaces(trained, line, translation, expected):
    (sentence,) = layout(line).sentences
    assert Placer(trained, "de").finished([(sentence, translation)]) == [expected]


def test_word_scores_add_up_to_the_sentences(trained, engine):
    rows = [(x, split_words(y)) for x, y in [*PAIRS[:3], ("", "猫が。"), ("Dog", ""), ("dog " * 600, "Hund")]]
    scores = WordScorer(open_engines(trained, engine=engine).xy).score(rows)
    assert [len(row) for row in scores] == [len(words) + 1 for _, words in rows]
    expected = trained.xy.score([(x, "".join(words)) for x, words in rows])
    assert [row.sum() for row in scores] == pytest.approx(expected, abs=1e-3, nan_ok=True)


TEXTS = st.sampled_from(
    ["the dog", "sleeps", "A cat runs.", "Dr. No", "猫が寝る。", "кошка", "قطة", "42", ",", "&amp;", "?"]
)
SPACES = st.sampled_from([" ", " ", "  ", "\t", "\u00a0"])


def joined(parts):
    return st.lists(st.tuples(parts, SPACES).map("".join), min_size=1, max_size=5).map("".join)


MARKUP = st.recursive(
    joined(TEXTS | st.sampled_from(PROTECTED)),
    lambda inner: joined(
        inner
        | st.builds("<{0} k='{2}'>{1}</{0}>".format, st.sampled_from("bip"), inner.map(str.strip), st.integers(0, 9))
    ),
    max_leaves=4,
)


@settings(max_examples=40)
@given(st.lists(MARKUP, min_size=1, max_size=3), st.booleans())
def test_any_mix_stays_well_formed_with_each_span_once(translator, lines, no_split):
    for line, result in zip(lines, translator(lines, no_split=no_split, num_beams=2), strict=True):
        output = result["translation_text"]
        assert tags(output) == tags(line)
        assert [output.count(span) for span in PROTECTED] == [line.count(span) for span in PROTECTED]


@settings(max_examples=40)
@given(st.lists(TEXTS | st.sampled_from([*"<>&{}`%\"' \n\x00", "<b>", "</b>", "</i>", "<i ", "<!--", "%s", "%d"])))
def test_broken_markup_is_carried(translator, parts):
    line = " ".join(parts)
    output = translator(line, num_beams=1)[0]["translation_text"]
    assert all(line[span.start : span.end] in output for span in SpanFinder().find(line))


def test_very_deep_and_very_long_markup(pipe):
    lines = ["The " + "<b>" * 2000 + "dog" + "</b>" * 2000 + " runs.", "the dog and " * 300 + "<i>a cat</i> runs"]
    assert [tags(output) for output in pipe(lines, num_beams=1)] == [tags(line) for line in lines]


def test_n_best_of_a_paragraph_combines_its_sentences(pair_folder):
    lines = [*ENGLISH[:2], f"- {ENGLISH[0]} {ENGLISH[1]}"]
    first, second, both = map(
        json.loads, succeed("translate", pair_folder, "--to", "de", "--n_best", 3, stdin="\n".join(lines)).splitlines()
    )
    sums = {
        f"- {a['translation_text']} {b['translation_text']}": a["score"] + b["score"] for a in first for b in second
    }
    assert [one["translation_text"] for one in both] == sorted(sums, key=sums.get, reverse=True)[:3]
    assert [one["score"] for one in both] == pytest.approx(sorted(sums.values(), reverse=True)[:3], abs=1e-3)


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("FILE", "Ein Ein Ein Mann", True),
        ("Menu", "Menenenenenü", True),
        ("Help", "?" * 12, True),
        ("Men talk.", "Ein Mann mit einem Hut und ein Mann mit einem Hund und ein Mann mit einem Ball.", True),
        ("Cat", "猫が寝る猫が寝る猫が寝る", True),
        ("No, no, no, no!", "Nein, nein, nein, nein!", False),
        ("No, no, no!", "nein " * 20, True),
        ("We will win, we will win, we will win.", "Wir werden siegen, wir werden siegen, wir werden siegen.", False),
        ("Shipping costs a million...", "Die Schifffahrt kostet 1000000...", False),
    ],
)
def test_what_counts_as_a_loop(source, translation, expected):
    assert loops(source, translation) is expected


def test_a_looping_candidate_loses_and_if_all_loop_repetition_is_blocked(trained, engine, tmp_path):
    hund = trained.xy.tokenizer.get_vocab()["ĠHund"]
    outcomes = set()
    for _ in range(12):
        with torch.no_grad():
            trained.forward_model.final_logits_bias[0, hund] += 1
        translator = LineTranslator.open(trained, "de", engine=engine, dual=False)
        raw = translate(trained, ENGLISH[:30], "de", engine=engine, dual=False, n_best=4)
        stuck, results = [], translator.translate(ENGLISH[:30])
        for number, (source, beam, best) in enumerate(zip(ENGLISH, raw, results, strict=False), start=1):
            sound = [one.text for one in beam if not loops(source, one.text)]
            assert not loops(source, best.text) and best.text == (sound or [best.text])[0]
            outcomes.add("none" if not sound else "first" if sound[0] == beam[0].text else "later")
            stuck += [str(number)] * (not sound)
            assert (Doubt.LOOP in best.doubts) == (not sound)
        if len(outcomes) == 3 and stuck:
            break
    assert outcomes == {"none", "first", "later"}
    trained.save_pretrained(tmp_path)
    _, _, err = hf_dual(
        "translate", tmp_path, "--to", "de", "--no_dual", "--engine", engine, stdin="\n".join(ENGLISH[:30])
    )
    assert f" {', '.join(stuck)}: every candidate repeated itself" in err


def test_files_in_and_out(pair_folder, write):
    text, command = "\r\n".join(GERMAN[:5]), ["translate", pair_folder, "--to", "en"]
    source, output = write("in.gz", gzip.compress(text.encode("utf-16"))), write("out.txt", "old\n")
    assert "line 2" in fail(*command, "--input", write("bad.txt", b"Der Hund.\n\xff"), "--output", output)
    assert "line 2" in fail(*command, "--output", output, stdin=b"Der Hund.\n\xff")
    assert "nowhere" in fail(*command, "--input", output.with_name("nowhere"), "--output", output)
    assert output.read_text() == "old\n" and len(list(output.parent.iterdir())) == 3
    status, out, err = hf_dual(*command, "--input", source, "--output", output)
    assert (status, out, output.read_text()) == (0, "", succeed(*command, stdin=text)) and "\r" not in err
    with mock.patch("hf_dual.runtime.progress.sys") as system:  # whose standard error claims to be a terminal
        succeed(*command, "--input", source, "--output", output)
    assert "5/5" in str(system.stderr.write.call_args_list)
