"""No sentence that a run is scored on is one that it trains on."""

import unicodedata

import pytest
from builders import ENGLISH, PAIRS, write_aligned

from hf_dual import stages
from hf_dual.data import mixing


def sentences(rows):
    rows = list(mixing.shuffled(rows, "all"))
    return {text.lower() for row in rows for text in ([row] if isinstance(row, str) else row)}


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("given", [(), ("validation",), ("test",), ("validation", "test")])
def test_evaluation_sentences_leave_the_pairs_and_the_monolingual_text(given, streaming, tmp_path, write):
    sets = {"validation": PAIRS[10:20], "test": [(x.upper(), "Etwas anderes.") for x, _ in PAIRS[30:40]]}
    sets["validation"] = [("Other.", unicodedata.normalize("NFD", y)) for _, y in sets["validation"]]
    text = {
        "train": write_aligned(tmp_path / "train", PAIRS[:200]),
        "source_mono": write("mono.en", "\n".join(ENGLISH)),
    }
    run = stages.start(**text, **{role: sets[role] for role in given}, streaming=streaming, output_dir=tmp_path / "out")
    corpora = run.corpora
    scored = {unicodedata.normalize("NFC", text) for text in sentences(corpora.validation + corpora.test)}
    assert len(corpora.validation) == len(corpora.test) == 10
    assert all(scored.isdisjoint(sentences(rows)) for rows in (corpora.train, corpora.monolingual[0], *corpora.texts))
    assert sentences(corpora.validation).isdisjoint(sentences(corpora.test))
    assert 170 < len(list(mixing.shuffled(corpora.train, "all"))) <= 180


def test_a_validation_set_that_is_the_training_set_gives_way_to_a_held_out_one(tmp_path, caplog):
    corpora = stages.start(train=PAIRS[:40], validation=PAIRS[:40], output_dir=tmp_path).corpora
    assert (len(corpora.train), len(corpora.validation), len(corpora.test)) == (36, 2, 2)
    assert "held out in its place" in caplog.text


def test_the_table_counts_test_pairs_that_also_validate(tmp_path):
    run = stages.start(train=PAIRS[:40], validation=PAIRS[50:60], test=PAIRS[57:70], output_dir=tmp_path)
    assert run.corpora.notes[0].startswith("3 of the test pairs are validation pairs")
