"""Words in scripts without spaces."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_dual.data.words import split_words
from hf_dual.documents.subtitles import _spread
from hf_dual.phrases.corpus import align_corpus
from hf_dual.phrases.decoder import train_phrases
from hf_dual.phrases.lexicon import Lexicon
from hf_dual.phrases.segmenter import Segmenter
from hf_dual.storage.table_files import read_table, write_table
from hf_dual.text.placement import Question, _by_forward

THAI = {"police": "ตำรวจ", "school": "โรงเรียน", "market": "ตลาด", "teacher": "ครู", "city": "เมือง", "river": "แม่น้ำ"}
# Made-up words in the Yi script, for which ICU has no dictionary.
YI = dict(zip(THAI, ["ꀀꀁꀂ", "ꀃꀄ", "ꀅꀆꀇ", "ꀈꀉ", "ꀊꀋꀌ", "ꀍꀎ"], strict=True))


def corpus_of(words):
    rng, others = random.Random(0), {f"w{n:02}": chr(0xA100 + 2 * n) + chr(0xA101 + 2 * n) for n in range(40)}
    known = words | (others if words is YI else {})
    sentences = [rng.sample(sorted(known), 3) for _ in range(300 if words is YI else 20)]
    return [(" ".join(some), "".join(map(known.get, some))) for some in sentences]


@pytest.mark.parametrize("words", [THAI, YI], ids=["with a dictionary", "without one"])
def test_the_lexicon_and_the_table_have_whole_words(words, tmp_path):
    corpus = align_corpus(rows := corpus_of(words))
    assert next(iter(Lexicon.of(corpus).translations["police"])) == words["police"]
    write_table(train_phrases(corpus.turned(), [x for x, _ in rows]), tmp_path / "table.npy")
    ((best,),) = read_table(tmp_path / "table.npy").translate([words["river"] + words["police"]])
    assert best.text.lower() == "river police"


def test_substituted_words_stay_apart_and_letters_stay_known():
    lexicon = Lexicon({"ตำรวจ": 1, "ตลาด": 1}, {"ตำรวจ": {"police": 1}, "ตลาด": {"market": 1}})
    assert lexicon.substituted("ตลาดตำรวจ") == "market police" and lexicon.units["ร"] == 1


@given(st.text(alphabet="ตำรวจลาด 狗在a1.\u0e48"))
def test_no_text_is_lost_and_a_lexicon_of_letters_keeps_to_letters(text):
    assert "".join(Segmenter({"ตำรวจ": 3}).split(text)) == text.strip()
    assert Segmenter({"ตำ": 3, "ร": 1}).split(text) == split_words(text)


def test_a_tag_and_a_cue_cut_no_word():
    target = split_words("ตำรวจโรงเรียน")
    loss = np.array([1.0, 1.0, *[0.0] * (len(target) - 2)])  # which speaks for a part of the first word
    assert next(iter(_by_forward(Question(["police", " school"], target, (0, 1)), loss))) == (0, 4)
    assert _spread("ตำรวจโรงเรียน", [1, 1]) == ["ตำรวจ", "โรงเรียน"]


def test_a_digit_that_spells_a_sound_is_translated_and_a_model_number_is_not():
    lexicon = Lexicon({"Ti7": 1, "codec5": 1}, {"Ti7": {"That": 1}, "codec5": {"five": 1}})
    assert lexicon.substituted("Ti7 codec6 X1") == "That codec6 X1"
