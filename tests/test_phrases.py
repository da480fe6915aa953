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

from hf_dual import DualSeq2SeqTrainer, DualTrainingArguments, InputError, stages
from hf_dual.alignment.phrases import PhraseBank, Recombiner, phrase_spans
from hf_dual.alignment.words import align
from hf_dual.data.grammar import generate_pairs
from hf_dual.data.words import split_words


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
    rows = Recombiner(PAIRS, 0.6)([None] * 2000, random.Random(0))
    assert rows.count(None) == pytest.approx(800, abs=60)
    assert len(set(rows) - set(PAIRS)) > 500 and all(all(row) for row in rows if row)


def test_a_corpus_without_phrases_is_trained_as_it_is(caplog):
    rows = [("a " * 90, "b " * 90)]
    assert Recombiner(rows, 0.9)(rows * 9, random.Random(0)) == rows * 9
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


def plan(flags, **stage):
    run = stages.start([*flags, "--overwrite_output_dir"])
    pair = stages.initial_pair(run)
    warm, dual = (
        stages.schedule.warm_start_arguments(run, pair),
        stages.schedule.dual_arguments(run, pair, "a", **stage),
    )
    assert warm.phrase_share == 0 and warm.muon == dual.muon
    return dual.phrase_share, dual.lambda_xy, dual.muon, dual.max_steps > warm.max_steps


@pytest.mark.parametrize(
    ("flags", "stage", "expected"),
    [
        ("", {}, (0.9, 0, True, True)),
        ("--phrase_share 0.5 --optim adafactor", {}, (0.5, 0, False, True)),
        ("--phrase_share 0.5", {"lambda_xy": 0.0, "lambda_yx": 0.0}, (0, 0, True, True)),
        ("--paper_form", {}, (0, 0.01, False, False)),
        ("--lambda_xy 0.02", {}, (0, 0.02, False, False)),
        ("--arch gru --phrase_share 0.5", {}, (0.5, 0.01, False, False)),
    ],
)
def test_what_a_small_corpus_gets(small, flags, stage, expected):
    assert plan([*small, *flags.split()], **stage) == expected


def test_the_size_of_the_corpus_chooses_the_share_of_phrases_and_the_steps(small):
    run = stages.start(small)
    pair, plans = stages.initial_pair(run), []
    for pairs in (999, 15_000, 15_001, 100_001):
        run.state.entries["phrase_recipe"] = stages.presets.phrase_recipe(pairs)
        warm, dual = stages.schedule.warm_start_arguments(run, pair), stages.schedule.dual_arguments(run, pair, "dsl")
        plans.append((dual.phrase_share, warm.max_steps + dual.max_steps))
    assert [(share, round(steps / plans[0][1], 1)) for share, steps in plans] == [(0, 1), (0.9, 2), (0.5, 1.5), (0, 1)]


@pytest.mark.parametrize(
    ("flags", "stage", "expected"),
    [
        ("", {}, (0.9, 0)),
        ("--phrase_share 0.5", {}, (0.5, 0)),
        ("--phrase_share 0.5", {"lambda_xy": 0.0, "lambda_yx": 0.0}, (0, 0)),
        ("--paper_form", {}, (0, 0.01)),
    ],
)
def test_the_round_trip_goes_on_with_the_loss_of_the_dual_stage(small, flags, stage, expected):
    run = stages.start([*small, "--round_trip", "--source_mono", f"{small[1]}.en", *flags.split()])
    args = stages.schedule.semi_arguments(stages.schedule.semi_run(run), stages.initial_pair(run), "a", 1000, **stage)
    assert (args.phrase_share, args.lambda_xy) == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--max_steps 3000", 0.1),
        ("--max_steps 2999", 0),
        ("--max_steps 3000 --attention_agreement 0", 0),
        ("--max_steps 3000 --paper_form", 0),
        ("--paper_form --attention_agreement 0.2", 0.2),
    ],
)
def test_only_a_long_enough_dual_stage_gets_attention_agreement(small, flags, expected):
    run = stages.start([*small, *flags.split()])
    pair, schedule = stages.initial_pair(run), stages.schedule
    assert schedule.dual_arguments(run, pair, "dsl").attention_agreement == expected
    control = schedule.dual_arguments(run, pair, "control", lambda_xy=0.0, lambda_yx=0.0)
    assert control.attention_agreement == schedule.warm_start_arguments(run, pair).attention_agreement == 0


def test_a_trainer_of_ones_own_keeps_the_duality_term(small):
    settings = []

    class Own(DualSeq2SeqTrainer):
        def duality_term(self, gap):
            settings.append((self.args.lambda_xy, self.args.phrase_share))
            return gap.abs()

    run = stages.start([*small, "--lm_steps", "0", "--max_steps", "1", "--eval_strategy", "no"])
    stages.train_dual(run, stages.with_language_models(run, stages.initial_pair(run)), "own", trainer_class=Own)
    assert set(settings) == {(0.01, 0)}


def test_a_run_keeps_the_recipe_that_it_began_with(small):
    run = stages.start([*small, "--lm_steps", "0"])
    stages.save_stage(run, pair := stages.initial_pair(run), "work")
    with pytest.raises(InputError, match="holds a run on phrases"):
        stages.start([*small, "--lm_steps", "0", "--lambda_xy", "0.01"])
    named = stages.schedule.dual_arguments(run, pair, "dsl")
    run.state.record(phrase_recipe=True)
    unnamed = stages.schedule.dual_arguments(stages.start([*small, "--lm_steps", "0"]), pair, "dsl")
    assert (unnamed.phrase_share, unnamed.max_steps) == (0.9, pytest.approx(named.max_steps / 2, abs=1))
    del run.state.entries["phrase_recipe"]  # as in a run of release 1429def
    run.state.record()
    dual = stages.schedule.dual_arguments(stages.start([*small, "--lm_steps", "0"]), pair, "dsl")
    assert (dual.phrase_share, dual.lambda_xy, dual.muon) == (0, 0.01, False)


def test_the_budget_scales_the_default_steps(small):
    def steps(*flags):
        run = stages.start([*small, *flags, "--overwrite_output_dir"])
        return stages.schedule.dual_arguments(run, stages.initial_pair(run), "dsl").max_steps

    assert steps("--budget", "0.5") == pytest.approx(steps() / 2, abs=1)
    assert steps("--budget", "0.5", "--max_steps", "7") == 7
    for flag in ("--budget", "0"), ("--phrase_share", "1"):
        with pytest.raises(InputError, match=f"{flag[0][2:]} must be"):
            steps(*flag)


def test_a_killed_run_ends_in_the_same_weights_and_says_what_it_did(small, tmp_path):
    flags = ["dsl", *small, "--lm_steps", 1, "--warm_start_steps", 2, "--max_steps", 6, "--save_steps", 2]
    flags += ["--num_beams", 2, "--control", "--load_best_model_at_end", "false"]
    status, table, _ = hf_dual(*flags, "--output_dir", tmp_path / "unbroken")
    assert status == 0 and "In the stage dsl, 90% of the pairs were made from phrases" in table
    assert "stage control" not in table and not same_pairs(tmp_path / "unbroken", tmp_path / "unbroken/_stages/control")
    in_children(signal_at, "dsl 3", signal.SIGKILL, *flags)
    assert not json.loads((tmp_path / "out/_run.json").read_text()).get("finished")
    assert "dsl/checkpoint-2." in hf_dual(*flags)[2] and same_pairs(tmp_path / "out", tmp_path / "unbroken")
