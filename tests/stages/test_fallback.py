"""A run never hands back less than it was given, and gives existing models nothing that was not asked for."""

import json
import random

import pytest
from builders import ENGLISH, GERMAN, PAIRS, fail, hf_dual, same_weights, succeed, write_aligned

from hf_dual import DualModel, stages

pytestmark = pytest.mark.slow

RUINOUS = ["--learning_rate", 0.05, "--max_steps", 8, "--lambda_xy", 0, "--lambda_yx", 0]
NOISE = list(zip(ENGLISH[:40], random.Random(0).sample(GERMAN[:40], 40), strict=True))
VALIDATION = PAIRS[200:220]


@pytest.fixture
def update(pair_folder, tmp_path):
    text = [
        "--train",
        write_aligned(tmp_path / "new", NOISE),
        "--validation",
        write_aligned(tmp_path / "val", VALIDATION),
    ]
    return ["dsl", "--init_from", pair_folder, *text, *RUINOUS, "--output_dir", tmp_path / "out"]


def shipped_bleu(pair, tmp_path):
    *_, shipped = json.loads(succeed("evaluate", pair, "--data", tmp_path / "val", "--json"))["systems"]
    return sum(scores["bleu"] for scores in shipped["scores"].values())


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--eval_strategy no",
        "--save_strategy no",
        "--warm_start_steps 8 --warm_start_learning_rate 0.05 --eval_strategy no",
    ],
)
def test_an_update_that_does_harm_hands_back_the_starting_weights(flags, update, pair_folder, trained, tmp_path):
    table = succeed(*update, *flags.split())
    assert same_weights(DualModel.from_pretrained(tmp_path / "out"), trained)
    assert shipped_bleu(tmp_path / "out", tmp_path) >= shipped_bleu(pair_folder, tmp_path) > 0
    assert ("The starting model was saved in place" if flags else "none that were kept") in table


def test_the_last_weights_can_still_be_asked_for(update, pair_folder, tmp_path):
    succeed(*update, "--load_best_model_at_end", "false")
    assert shipped_bleu(tmp_path / "out", tmp_path) < shipped_bleu(pair_folder, tmp_path) / 2


@pytest.mark.parametrize(
    ("flags", "lambdas", "has_lms"),
    [
        ("", (0, 0), False),
        ("--lm_steps 1", (0, 0), True),
        ("--lambda_xy 0.02 --budget 0.01", (0.02, 0), True),
        ("--paper_form --budget 0.01", (0.01, 0.01), True),
    ],
)
def test_pretrained_models_get_a_duality_term_only_on_request(flags, lambdas, has_lms, corpus, published):
    run = stages.start([*map(str, corpus), "--model", str(published("t5")), "--max_steps", "1", *flags.split()])
    pair = stages.with_language_models(run, stages.initial_pair(run))
    stages.train_dual(run, pair, "dsl")
    assert (
        "λ {:g} and {:g}".format(*lambdas) in run.logs["dsl" if any(lambdas) else "plain training"].schedule
        and bool(pair.lms) == has_lms
    )


@pytest.mark.parametrize("flag", ["--model", "--init_from", "--validation", "--source_mono"])
def test_nobodys_own_models_or_text_meet_the_generated_corpus(flag, pair_folder, tmp_path):
    assert f"{flag} needs --train" in fail("dsl", flag, pair_folder, "--output_dir", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_starting_pair_that_has_changed_is_noticed(update, trained, tmp_path):
    trained.save_pretrained(start := tmp_path / "start")
    succeed(*update, "--init_from", start, "--max_steps", 0)
    trained.forward_model.lm_head.weight.data[0] += 1
    trained.save_pretrained(start)
    status, _, notes = hf_dual(*update, "--init_from", start, "--max_steps", 0)
    assert status == 1 and "other weights: --init_from" in notes
