"""Word alignment by agreement, the pairs that are made from it, and the defaults of a small corpus."""

import json
import random
import signal

import pytest
import torch
from builders import (
    ONE_SGD_STEP,
    PAIRS,
    SHORT,
    assert_close_pairs,
    hf_dual,
    new_pair,
    new_trainer,
    same_pairs,
    same_weights,
    train,
    write_aligned,
)
from children import in_children, shrink_models, signal_at, succeed_in_children
from hypothesis import given
from hypothesis import strategies as st

from hf_dual import DualSeq2SeqTrainer, DualTrainingArguments
from hf_dual.data.grammar import generate_pairs
from hf_dual.data.mixing import spool
from hf_dual.data.words import split_words
from hf_dual.phrases import corpus as aligning
from hf_dual.phrases.aligned import phrase_pairs
from hf_dual.phrases.alignment import align
from hf_dual.phrases.bank import PhraseAugmenter, PhraseBank
from hf_dual.training.augmentations import learn_lexicons

pytestmark = pytest.mark.slow


def cipher(words):
    """A language with other words, in which each two of them change places."""
    return [f"x{words[n ^ 1][::-1]}" for n in range(len(words))]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Ein Hund, 3,5 m.", ["Ein", " Hund", ",", " 3", ",", "5", " m", "."]),
        ("狗在GPU上。", ["狗", "在", "GPU", "上", "。"]),
        ("कुत्ता सोता है", ["कुत्ता", " सोता", " है"]),
        ("น้ำดี", ["น้ำ", "ดี"]),
    ],
)
def test_words(text, words):
    assert split_words(text) == words


@given(st.text())
def test_no_text_is_lost_between_words(text):
    assert "".join(split_words(text)) == text.strip()


def test_the_links_of_a_known_cipher_are_found_the_same_from_either_side():
    rng, vocabulary = random.Random(0), [f"w{n:02}" for n in range(40)]
    sources = [rng.sample(vocabulary, rng.choice([2, 4, 8])) for _ in range(300)]
    with torch.no_grad():
        links = align([(words, cipher(words)) for words in sources])
    assert links == [[(n, n ^ 1) for n in range(len(words))] for words in sources]
    back = align([(cipher(words), words) for words in sources])
    assert [sorted((i, j) for j, i in some) for some in back] == links


def test_a_phrase_is_what_no_link_leaves():
    def phrase_spans(links):
        return map(tuple, phrase_pairs([("abc", "abc")], [links])[1].tolist())

    # "has seen it" and "hat es gesehen": the first two words are no phrase, since "es" lies between theirs.
    spans = set(phrase_spans([(0, 0), (1, 2), (2, 1)]))
    assert spans == {(0, 1, 0, 1), (1, 2, 2, 3), (2, 3, 1, 2), (1, 3, 1, 3), (0, 3, 0, 3)}
    assert set(phrase_spans([(0, 0), (0, 1), (2, 2)])) == {(0, 1, 0, 2), (2, 3, 2, 3), (0, 3, 0, 3)}


def test_phrases_change_places_only_between_the_same_words():
    pairs = [("I see dogs now.", "Ich sehe Hunde jetzt."), ("We see cats now!", "Wir sehe Katzen jetzt!")]
    pairs.append(("You like mice too?", "Du magst Mäuse auch?"))
    bank = PhraseBank([(split_words(x), split_words(y)) for x, y in pairs], [[(n, n) for n in range(5)]] * 3)
    rng = random.Random(0)
    swaps, cuts = ({make(rng) for _ in range(2000)} for make in (bank.swap, bank.cut))
    assert {("I see cats now.", "Ich sehe Katzen jetzt."), ("We see dogs now.", "Wir sehe Hunde jetzt.")} <= swaps
    assert all(("cats" in x) == ("Katzen" in y) and "mice" not in x for x, y in swaps)
    assert len(cuts) == 3 * 15 - 2 and ("like mice", "magst Mäuse") in cuts  # "see" and "now" come twice


def test_the_share_of_new_pairs():
    rows = PhraseAugmenter(PAIRS, 0.6)([None] * 2000, random.Random(0))
    assert rows.count(None) == pytest.approx(800, abs=60)
    assert len(set(rows) - set(PAIRS)) > 500 and all(all(row) for row in rows if row)


def test_a_corpus_without_phrases_is_trained_as_it_is(caplog):
    rows = [("a " * 90, "b " * 90)]
    assert PhraseAugmenter(rows, 0.9)(rows * 9, random.Random(0)) == rows * 9
    assert "phrase_share has no effect" in caplog.text


@pytest.mark.parametrize("weight", [0, 0.01])
def test_the_trainer_sees_new_pairs_and_runs_the_lms_only_for_the_duality_term(weight, arch, tmp_path):
    settings = ONE_SGD_STEP | {"phrase_share": 0.9, "lambda_xy": weight, "lambda_yx": weight}
    trainer = DualSeq2SeqTrainer(new_pair(arch), DualTrainingArguments(str(tmp_path), **settings), train_dataset=PAIRS)
    batch = next(iter(trainer.get_train_dataloader()))
    assert set(trainer.model.xy.decode(batch["xy"]["input_ids"].tolist())) - {x for x, _ in PAIRS}
    assert ("x" in batch) == bool(weight)
    trainer.train()
    assert not same_weights(trainer.model.xy, new_pair(arch).xy) and "eval_gap" in trainer.evaluate(SHORT[:1])


def train_on_phrases(folder, accumulation):
    options = {"max_steps": 4, "max_tokens_per_batch": 70, "gradient_accumulation_steps": accumulation}
    trainer = new_trainer(new_pair(), folder, PAIRS[:60], phrase_share=0.7, **options)
    trainer.train()
    trainer.save_model()


def test_two_processes_see_the_pairs_that_one_sees(tmp_path):
    succeed_in_children(train_on_phrases, tmp_path / "two", 1, count=2)
    succeed_in_children(train_on_phrases, tmp_path / "one", 2, count=1)
    assert_close_pairs(tmp_path / "two", tmp_path / "one")


def test_muon_moves_a_matrix_evenly_and_leaves_the_rest_to_adamw(tmp_path):
    settings = {"optim": "adamw_torch", "learning_rate": 0.01, "lambda_xy": 0, "lambda_yx": 0}
    start, muon, adamw = new_pair(), *(train(new_pair(), tmp_path, muon=on, **settings).model for on in (True, False))
    before, after = (pair.forward_model.model.encoder.layers[0].fc1.weight for pair in (start, muon))
    sizes = torch.linalg.svdvals(after - before) / (0.01 * 0.2 * max(before.shape) ** 0.5)
    assert 0.6 < sizes.median() <= sizes.max() < 1.25
    torch.testing.assert_close(muon.forward_model.lm_head.weight, adamw.forward_model.lm_head.weight)


@pytest.fixture
def small(tmp_path, monkeypatch):
    shrink_models(monkeypatch.setitem)
    train, validation = write_aligned(tmp_path / "t", generate_pairs(1100)), write_aligned(tmp_path / "v", SHORT)
    return [*map(str, ["--train", train, "--validation", validation, "--output_dir", tmp_path / "out"])]


def test_a_killed_run_ends_in_the_same_weights_and_says_what_it_did(small, tmp_path):
    flags = ["dsl", *small, "--lm_steps", 1, "--warm_start_steps", 2, "--max_steps", 6, "--save_steps", 2]
    flags += ["--num_beams", 2, "--control", "--load_best_model_at_end", "false"]
    status, table, _ = hf_dual(*flags, "--output_dir", tmp_path / "unbroken")
    assert status == 0 and "In the stage phrases + hints, 80% of the sentence pairs were made from phrases" in table
    assert "stage control" not in table and not same_pairs(tmp_path / "unbroken", tmp_path / "unbroken/_stages/control")
    in_children(signal_at, "dsl 3", signal.SIGKILL, *flags)
    assert not json.loads((tmp_path / "out/_run.json").read_text()).get("finished")
    assert "dsl/checkpoint-2." in hf_dual(*flags)[2] and same_pairs(tmp_path / "out", tmp_path / "unbroken")


@pytest.mark.parametrize("kind", [list, spool])
def test_words_are_counted_in_the_whole_corpus_though_only_a_sample_is_aligned(kind, monkeypatch):
    learn_lexicons(whole := new_pair(), PAIRS)
    monkeypatch.setattr(aligning, "MOST_PAIRS", 40)
    learn_lexicons(sampled := new_pair(), kind(PAIRS))
    assert (sampled.xy.lexicon.counts, sampled.yx.lexicon.counts) == (whole.xy.lexicon.counts, whole.yx.lexicon.counts)
    assert len(sampled.xy.lexicon.translations) < len(whole.xy.lexicon.translations)


def test_the_count_of_a_large_corpus_keeps_its_common_words_in_bounded_memory(monkeypatch):
    for name, value in {"MOST_PAIRS": 10, "_MOST_COUNTED": 20, "_COUNTED_AT_ONCE": 10}.items():
        monkeypatch.setattr(aligning, name, value)
    rows = [(f"the w{number}", f"der w{number}") for number in range(500)]
    counts, _ = aligning.count_other_words(rows, aligning.align_corpus(rows))
    assert counts["the"] == 490 and len(counts) <= 40
