"""Files as other tools and public corpora write them: each gives its pairs, or one message with the cause."""

import gzip
import io
import json
import re
import tempfile
import unicodedata
from itertools import chain
from pathlib import Path

import pandas
import pytest
from builders import PAIRS, fail, hf_dual, succeed, write_aligned
from hypothesis import given, strategies
from test_reader import CLEAN, as_csv, as_tmx, as_tsv, read

from hf_dual import InputError, stages
from hf_dual.data import mixing, text
from hf_dual.data.text import line_blocks

TWO = [("One cat.", "Eine Katze."), ("Two dogs, asleep.", "Zwei Hunde, schlafend.")]


def printed(output):
    return [tuple(json.loads(line).values()) for line in output.splitlines()]


@pytest.mark.parametrize(
    "rows",
    [
        [("en", "de", x, y) for x, y in TWO],
        [("deu", "eng", y, x) for x, y in TWO],
        [("en", x, "de", y) for x, y in TWO],
        [("7", "eng", x, "8", "deu", y) for x, y in TWO],
        [("en", "de", *TWO[0]), ("de", "en", *TWO[1][::-1])],
    ],
)
def test_rows_that_state_their_languages(write, rows):
    assert read(write("c.tsv", as_tsv(rows))) == read(write("c.csv", as_csv(rows))) == TWO
    assert read(write("one.tsv", as_tsv(rows[:1]))) == TWO[:1]


def test_language_codes_are_never_read_as_sentences(write):
    rows = [("en", "de", x, y) for x, y in TWO * 2]
    assert "'de' is not among its stated languages: en, fr" in fail(
        "data", write("c.tsv", "en\tfr\tA cat.\tUn chat.\n")
    )
    assert "hold language codes" in fail("data", write("c.tsv", as_tsv([("source", "target", "a", "b"), *rows])))
    assert "hold language codes" in fail("data", write("c.tsv", as_tsv(rows)), "--monolingual")
    assert "hold language codes" in fail("data", write("c.tsv", as_tsv([*rows, ("?", "de", *TWO[0])])))
    records = "".join(json.dumps(dict(zip(("src", "tgt", "a", "b"), row, strict=True))) + "\n" for row in rows)
    assert "hold language codes" in fail("data", write("c.jsonl", records))


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ("Save<ph>&lt;br/&gt;</ph>Cancel", "Save Cancel"),
        ("Save.<ph>&lt;BR&gt;</ph><ph>&lt;BR&gt;</ph>(Cancel)", "Save. (Cancel)"),
        ("Save <ph>&lt;br/&gt;</ph>Cancel<ph>\\par</ph>", "Save Cancel"),
        ('Save!<ph type="lb"/>Cancel', "Save! Cancel"),
        ('Save<ph x="1"/>Cancel', "Save Cancel"),
        ("Save<ept>&lt;/li></ept><bpt>&lt;li></bpt>Cancel", "Save Cancel"),
        ("<bpt>&lt;b></bpt>S<ept>&lt;/b></ept>ave H<ph>&lt;sub></ph>2<ph>&lt;/sub></ph>O", "Save H2O"),
        ("Can<ph>&amp;shy;</ph>cel (<ph>{0}</ph>)", "Cancel ({0})"),
    ],
)
def test_a_tmx_code_between_two_words_keeps_them_apart(write, segment, expected):
    assert read(write("c.tmx", as_tmx([{"en": segment, "de": "Wort"}]))) == [(expected, "Wort")]


def test_of_two_tmx_variants_in_one_language_the_first_is_read(write):
    unit = as_tmx([{"en": "One cat.", "DE": "", "de": "Eine Katze.", "De": "Ein Kater."}]).replace('"De"', '"de"')
    status, out, err = hf_dual("data", write("c.tmx", unit))
    assert (status, printed(out)) == (0, TWO[:1]) and err.count("leaves out 1") == 1


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("m.de", "1\r\n00:00:01,000 --> 00:00:02,500\r\nOne cat.\r\n", "line 2: the file holds subtitles"),
        ("m.txt", "\ufeff1\n00:00:01,000 --> 00:00:02,500\nOne cat.\n", "subtitles"),
        ("m.cues", "WEBVTT\n\n00:01.000 --> 00:02.000\nOne cat.\n", "subtitles"),
        ("m.sbv", "0:00:01.000,0:00:02.000\nOne cat.\n", "subtitles"),
        ("m.ass", "[Script Info]\nTitle: Cats\n", "subtitles"),
        ("m.page", "<!DOCTYPE html>\n<p>One cat.</p>\n", "HTML"),
        ("m.po", '# Cats\nmsgid "One cat."\nmsgstr "Eine Katze."\n', "gettext"),
        ("m.rtf", "{\\rtf1 One cat.}", "RTF"),
        ("m.en", '{"text": "One cat."}\n', "JSON"),
    ],
)
def test_a_file_whose_lines_are_not_sentences_is_refused(write, name, content, kind):
    assert kind in fail("data", write(name, content), "--monolingual")
    assert kind in fail("data", f"{write(name, content)}::{write('other', content)}")


def test_sentences_with_times_and_brackets_are_text(write):
    lines = ["<b>Open</b> 10:00 --> 12:00", "{name} is here.", "[Music]"]
    assert read(write("m.txt", "\n".join(lines)), ("en",)) == [(line,) for line in lines]


@pytest.mark.parametrize("ending", ["", "\r"])
def test_tables_whose_rows_end_in_cr_are_read(write, ending):
    rows = [("en", "de"), *TWO, ("Two\nlines", "Zwei Größen")]
    table = "\r".join(as_csv([row]).removesuffix("\n") for row in rows) + ending
    assert read(write("c.csv", table.encode("mac_roman")), encoding="mac_roman") == rows[1:]
    assert read(write("c.tsv", "\r".join(map("\t".join, TWO)) + ending)) == TWO
    assert "mac_roman" in fail("data", write("c.csv", table.encode("mac_roman")))


@pytest.mark.parametrize("lines", ["A.\rB.", "A.\rB.\r", "A.\rB.\rC.\rD.\r\n", "A dog.\r" * 20_000], ids=len)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lines_that_end_in_cr_are_lines_in_a_file_and_in_a_stream(lines, encoding, write):
    assert read(write("m.txt", lines.encode(encoding)), ("en",)) == [(line,) for line in lines.splitlines()]
    assert [*chain(*line_blocks(io.BytesIO(lines.encode(encoding)), "input", None))] == lines.splitlines()


@pytest.mark.parametrize("index", [False, True])
@given(strategies.lists(strategies.tuples(*[strategies.text('ab "\t\n,', max_size=5).map("x{}y".format)] * 2)))
def test_a_tsv_as_pandas_writes_it(index, pairs):
    with tempfile.TemporaryDirectory() as folder:
        pandas.DataFrame(pairs, columns=["en", "de"]).to_csv(path := Path(folder, "c.tsv"), sep="\t", index=index)
        assert read(path) == pairs


def test_literal_quotes_that_span_rows_stay_literal(write):
    rows = [('"He left.', "Er ging."), ('He came back."', "Er kam wieder."), ('"Yes"', '"Ja"')]
    assert read(write("c.tsv", as_tsv(rows))) == rows


def test_two_files_with_unrelated_names(write, tmp_path, pair_folder):
    english = write("eng_Latn.devtest", "".join(f"{x}\n" for x, _ in TWO))
    german = write("deu_Latn.devtest.gz", gzip.compress("".join(f"{y}\n" for _, y in TWO).encode()))
    assert read(f"{english}::{german}") == TWO
    assert json.loads(succeed("evaluate", pair_folder, "--data", f"{english}::{german}", "--json"))["pairs"] == 2
    assert "has the de file first" in fail("data", f"{german}::{english}")
    assert "one file twice" in fail("data", f"{english}::{english}")
    assert "absent is not a file" in fail("data", f"{english}::{tmp_path}/absent")
    assert "one for monolingual" in fail("data", f"{english}::{german}", "--monolingual")
    for wrong in (english, write("news-src.eng.txt", "One cat.\n"), write("news.en", "One cat.\n"), tmp_path / "none"):
        assert "SOURCE_FILE::TARGET_FILE" in fail("data", wrong)


def as_wmt(*documents):
    """Each document is a list of (opening tag, sentences by id)."""

    def version(tag, sentences):
        segments = "".join(f'<seg id="{number}">{sentence}</seg>\n' for number, sentence in sentences.items())
        return f"<{tag}><p>{segments}</p></{tag[:3]}>"

    body = "".join(f"<doc>{''.join(version(*one) for one in document)}</doc>" for document in documents)
    return f'<?xml version="1.0"?>\n<dataset id="test"><collection>{body}</collection></dataset>'


def test_a_wmt_test_set(write):
    first = [('src lang="en"', {1: "A &amp; B", 2: "C"}), ('hyp lang="de" system="S"', {1: "x", 2: "y"})]
    first += [('ref lang="de" translator="A"', {2: "c", 1: "a"}), ('ref lang="de" translator="B"', {1: "ab"})]
    second = [('src lang="de"', {1: "d"}), ('ref lang="en" translator="A"', {1: "D"})]
    path = write("c.xml", as_wmt(first, [('src lang="en"', {1: "Untranslated"})], second))
    status, out, err = hf_dual("data", path)
    assert (status, printed(out)) == (0, [("A & B", "a"), ("C", "c"), ("D", "d")])
    assert "de by translator A" in err and "--target_column B" in err and "left out 1 documents" in err
    assert read(path, target_column="B") == [("A & B", "ab"), ("C", "")]
    assert re.search("'en with fr' is not among.*de by translator B", fail("data", path, "--target_lang", "fr"))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("block", [40, 65_536])
def test_a_json_array(write, indent, block, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", block)
    records = [{"id": 1, "de": y, "en": x} for x, y in CLEAN]
    for items in (records, [{"translation": record} for record in records], CLEAN):
        assert read(write("c.json", json.dumps(items, indent=indent).encode("utf-8-sig"))) == CLEAN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n{"en": "a", "de": "b"},\n{"en": "a"}]', "line 3: 'de' is not among"),
        ('[{"en": "a", "de": "b"}\n{"en": "a", "de": "b"}]', "line 2: this is not JSON"),
        ('[{"en": "a", "de": "b"},\n{"en": "a", ', "line 2: this is not JSON"),
        ('[{"en": "a", "de": "b"}', "not closed"),
        ('[{"en": "a", "de": "b"}]\n[{"en": "c", "de": "d"}]', "line 2: this is not JSON"),
        ('[{"en": "' + "a" * 2 * text.MAX_RECORD, "line 1: .*more than 1,000,000"),
    ],
    ids=range(6),
)
def test_a_broken_json_array_names_its_line(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write("c.json", content))


@pytest.mark.parametrize("name", ["c.txt", "c.en-de", "c.csv", "c"])
@pytest.mark.parametrize("bars", [" ||| ", "|||"])
def test_lines_with_three_bars(write, name, bars):
    assert read(write(name, "".join(f"{x}{bars}{y}\n" for x, y in CLEAN))) == CLEAN


def test_a_name_with_the_other_order_of_languages_is_pointed_out(write):
    assert "has the other order" in fail("data", write("news.de-en.tsv", as_tsv(TWO)))
    assert TWO[0][0] in succeed("data", write("news.en-de.tsv", as_tsv(TWO)))


def test_a_header_with_combining_accents(write):
    header = unicodedata.normalize("NFD", "Français\tEnglish\n")
    assert read(write("c.tsv", header + "Un chat.\tOne cat.\n"), ("en", "fr")) == [("One cat.", "Un chat.")]


def test_a_folder_names_the_files_that_it_leaves_out(write, tmp_path):
    write("news.tsv", as_tsv([("en", "de"), TWO[0]]))
    write("law.tsv", as_csv([("de", "en"), ("Zwei\tZeilen", "Two\nlines")], delimiter="\t"))
    write("LICENSE", "Free.")
    status, out, err = hf_dual("data", tmp_path)
    assert (status, printed(out)) == (0, [("Two\nlines", "Zwei\tZeilen"), TWO[0]]) and "warning" not in err
    (tmp_path / "news.tsv").rename(tmp_path / "train_news.tsv")
    write("more.tmx", as_tmx([]))
    status, out, err = hf_dual("data", tmp_path)
    assert (status, printed(out)) == (0, TWO[:1]) and "left out law.tsv, more.tmx." in err


def start(tmp_path, *flags):
    return stages.start([*map(str, flags), "--output_dir", str(tmp_path / "out")])


@pytest.mark.parametrize("streaming", [[], ["--streaming"]], ids=["in memory", "streamed"])
def test_several_corpora_are_all_read_and_counted(streaming, write, tmp_path, caplog):
    caplog.set_level("INFO")
    a, b = write_aligned(tmp_path / "a", PAIRS[:30]), write("b.tsv", as_tsv(PAIRS[25:45]))
    config = write("run.yaml", f"train: {a}\ntrain: {b}\n")
    mono = ["--source_mono", f"{a}.en", "--source_mono", write("m.txt", "More text.\n")]
    apart = ["--validation", write_aligned(tmp_path / "v", PAIRS[50:55]), "--test", tmp_path / "v"]
    for flags in (["--train", a, b], ["--train", a, "--train", b], ["--config", config], ["--train", a, b, a]):
        corpora = start(tmp_path, *flags, *mono, *streaming, *apart).corpora
        assert sorted(mixing.shuffled(corpora.train, "1")) == sorted(PAIRS[:30] + PAIRS[25:45])
        assert mixing.size(corpora.monolingual[0]) == 31
    for count in (f"{a}: read 30 rows", f"{b}: read 20 rows", "give 50 rows in all", "give 31 rows in all"):
        assert count in caplog.text
    corpora = start(tmp_path, "--train", a, b, "--deduplicate", *streaming, *apart).corpora
    assert sorted(mixing.shuffled(corpora.train, "1")) == sorted(PAIRS[:45])


def test_any_other_repeated_flag_for_data_is_an_error(corpus, data, pair_folder, write, tmp_path):
    for flag in ("--validation", "--test", "--config", "--source_column", "--dataset_config"):
        assert f"{flag} takes one value" in fail("dsl", *corpus[:2], flag, "a", flag, "b")
    assert "--test takes one value" in fail("dsl", "--config", write("run.yaml", "test: a\ntest: b\n"))
    for command in ("evaluate", "score", "tune"):
        assert "--data takes one value" in fail(command, pair_folder, "--data", data, "--data", tmp_path / "train")
    assert "--split takes one value" in fail("data", data, "--split", "train", "--split", "test")


def test_a_data_set_with_the_splits_of_flores(write, tmp_path):
    (folder := tmp_path / "flores").mkdir()
    for split, pairs in {"dev": PAIRS[:30], "devtest": PAIRS[30:35]}.items():
        write(f"flores/{split}.jsonl", "".join(json.dumps({"en": x, "de": y}) + "\n" for x, y in pairs))
    files = "".join(f"  - {{split: {split}, path: {split}.jsonl}}\n" for split in ("dev", "devtest"))
    write("flores/README.md", f"---\nconfigs:\n- config_name: default\n  data_files:\n{files}---\n")
    assert "It has dev, devtest" in (message := fail("dsl", "--train", folder)) and "--train_split" in message
    corpora = start(tmp_path, "--train", folder, "--train_split", "dev").corpora
    assert corpora.test == PAIRS[30:35] and set(corpora.train) < set(PAIRS[:30])
    train = write_aligned(tmp_path / "train", PAIRS[40:50])
    corpora = start(tmp_path, "--train", train, "--validation", folder, "--test", folder, "--test_split", "dev").corpora
    assert corpora.validation == corpora.test == PAIRS[:30]
