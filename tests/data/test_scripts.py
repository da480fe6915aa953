"""Accents, scripts and language codes."""

import json
import unicodedata
from collections import Counter

import pytest
import sacrebleu
from builders import GERMAN, PAIRS, fail, figure, hf_dual, succeed, write_aligned

from hf_dual import DualReranker, stages
from hf_dual.data.filters import RowFilter
from hf_dual.data.holdout import sentence_key
from hf_dual.models.tokenizer import train_tokenizer


def nfd(text):
    return unicodedata.normalize("NFD", text)


ACCENTED = [(x, y) for x, y in PAIRS if nfd(y) != y][:12]


def test_models_see_combining_accents_composed(pair_folder, trained, engine):
    text = "\n".join(y for _, y in ACCENTED)
    command = ["translate", pair_folder, "--to", "en", "--engine", engine, "--n_best", 2]
    assert succeed(*command, stdin=nfd(text)) == succeed(*command, stdin=text)
    assert trained.score([(x, nfd(y)) for x, y in ACCENTED]) == trained.score(ACCENTED)
    x, y = ACCENTED[0]
    ((first, second),) = DualReranker(trained, "de", 0.5, length_bonus=1, engine=engine).rerank([x], [[y, nfd(y)]])
    assert first.score == pytest.approx(second.score)


def test_training_text_with_combining_accents_is_the_same_text():
    assert train_tokenizer(map(nfd, GERMAN), 400).get_vocab() == train_tokenizer(GERMAN, 400).get_vocab()
    assert sentence_key(nfd("schläft")) == sentence_key("Schläft")
    assert list(RowFilter(deduplicate=True).apply([("ä",), (nfd("ä"),)], Counter())) == [("ä",)]


@pytest.mark.parametrize(
    ("tokenizer", "codes"),
    [
        ("zh", "zh zh-CN zh_TW zho zho_Hans zho_Hant cmn cmn_Hani yue yue_Hant wuu lzh Chinese"),
        ("char", "ja jpn jpn_Jpan km khm_Khmr bo bod_Tibt dz th lao my mya_Mymr shn und-Thai"),
        ("13a", "de deu_Latn hsb zh-Latn ru ar vi src"),
    ],
)
def test_the_script_chooses_the_tokenizer_of_bleu(tokenizer, codes):
    hypothesis, reference = "那只小狗在花园里睡觉。a b c d e f g h", "这只小狗在花园里跑步。a b c d e f g h"
    expected = sacrebleu.corpus_bleu([hypothesis], [[reference]], tokenize=tokenizer).score
    for code in codes.split():
        scores = figure([hypothesis], [reference], code)
        assert f"tok:{tokenizer}|" in scores.signature and scores.score == pytest.approx(expected), code


def test_a_code_that_hides_a_script_without_spaces_is_scored_by_characters():
    hidden, named = (figure(["这只小狗在花园里睡觉。"], ["这只小狗在花园里跑步。"], code) for code in ("tgt", "ja"))
    assert hidden == named and hidden.score > 50 and "tok:13a" in figure(GERMAN, GERMAN, "tgt").signature


@pytest.mark.parametrize("word", ["བཀྲ་ཤིས་", "မင်္ဂလာ", "សួស្ដី\u200b", "สวัสดี", "ありが", "你好", "ሰላም፡"])
def test_the_default_filters_are_fair_to_scripts_without_spaces(word):
    fair = [("word " * count, word * count) for count in range(1, 41)]
    unfair = [("word " * 20, word * 2), ("word " * 3, word * 20), ("word " * 40, word * 80)]
    assert list(RowFilter().apply(fair + unfair, Counter())) == fair


def test_the_length_ratio_is_relative_to_the_corpus():
    usual = [("w " * 4 * count, "w " * count) for count in range(2, 12)] * 3
    odd = [("w " * 10, "w " * 12), ("w " * 48, "w " * 3)]
    for rows in (usual + odd, [row[::-1] for row in usual + odd]):
        assert list(RowFilter().fitted(rows).apply(rows, Counter())) == rows[: len(usual)]
    assert RowFilter().fitted(PAIRS) == RowFilter()


def test_data_with_filter_prints_what_a_run_trains_on_and_both_warn_of_large_losses(tmp_path, caplog):
    rows = [*PAIRS[:60], PAIRS[0], ("", "Leer."), ("Yes.", "w " * 10)]
    flags = [write_aligned(tmp_path / "c", rows), "--max_words", "10", "--deduplicate"]
    data = write_aligned(tmp_path / "apart", PAIRS[70:75])
    run = stages.start(["--train", *flags, "--validation", data, "--test", data, "--output_dir", str(tmp_path / "out")])
    status, out, notes = hf_dual("data", *flags, "--filter")
    expected = [pair for pair in PAIRS[:60] if max(len(side.split()) for side in pair) <= 10]
    assert status == 0 and [tuple(json.loads(line).values()) for line in out.splitlines()] == expected
    assert run.corpora.train == expected
    for text in (notes, caplog.text):
        assert f"{(60 - len(expected)) / 63:.0%} of the rows are dropped with more than 10 words" in text
        assert "are dropped with an empty" not in text
    assert "goes with --filter" in fail("data", *flags)
