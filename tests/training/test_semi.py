import json
import signal
from itertools import islice

import pytest
import torch
from builders import (
    ENGLISH,
    GERMAN,
    PAIRS,
    SHORT,
    assert_close_pairs,
    fail,
    hf_dual,
    new_pair,
    plain_log_p,
    same_pairs,
    same_weights,
    semi_trainer,
    succeed,
    train,
    weights,
    write_aligned,
)
from children import command, in_children, shrink_models, signal_at, succeed_in_children
from transformers import TrainerCallback

from hf_dual import DualModel
from hf_dual.decoding.decoder import translate
from hf_dual.evaluation.collapse import diagnosis, symptoms
from hf_dual.training.semi import DualSemiTrainer
from hf_dual.training.semi_loader import real_steps

pytestmark = pytest.mark.slow

METHODS = ["round-trip", "game"]


@pytest.fixture(scope="module")
def warm(pair_folder, tmp_path_factory):
    """A pair of each backbone, with dropout."""
    folder = tmp_path_factory.mktemp("warm")
    marian, gru = new_pair(width=48, dropout=0.1), new_pair("gru", dropout=0.1)
    marian.load_state_dict(DualModel.from_pretrained(pair_folder).state_dict())
    train(gru.with_language_models([]), folder, PAIRS, lambda_xy=0, lambda_yx=0, optim="adamw_torch", max_steps=40)
    for name, pair in {"marian": marian, "gru": gru}.items():
        pair.config.num_beams = 2
        pair.save_pretrained(folder / name)
    return folder


@pytest.fixture
def mono(tmp_path):
    prefix = write_aligned(tmp_path / "mono", list(zip(ENGLISH[200:225], GERMAN[300:325], strict=True)))
    return ["--source_mono", f"{prefix}.en", "--target_mono", f"{prefix}.de"]


@pytest.mark.parametrize(("method", "arch"), [("round-trip", "marian"), ("game", "gru")])
def test_two_processes_killed_and_resumed_end_as_one_unbroken_process(method, arch, warm, corpus, mono, tmp_path):
    """Rounds last about three steps, and the text wraps around."""
    argv = ["semi", *corpus, *mono, "--init_from", warm / arch, "--method", method, "--streaming", "--use_cpu"]
    argv += ["--max_steps", 8, "--save_steps", 2, "--generation_batch_size", 20, "--max_tokens_per_batch", 100]
    argv += ["--optim", "sgd", "--learning_rate", 0.01, "--dropout", 0, "--load_best_model_at_end", "false"]
    codes, _ = in_children(signal_at, f"{method} 3", signal.SIGKILL, *argv, count=2)
    assert codes[1] == -signal.SIGKILL
    notes, _ = succeed_in_children(command, *argv, count=2)
    assert f"{method}/checkpoint-2." in notes
    succeed(*argv, "--gradient_accumulation_steps", 2, "--output_dir", tmp_path / "one")
    assert_close_pairs(tmp_path / "out", tmp_path / "one")
    start, end = DualModel.from_pretrained(warm / arch), DualModel.from_pretrained(tmp_path / "out")
    assert not same_weights(start.xy, end.xy) and not same_weights(start.yx, end.yx)


@pytest.mark.parametrize("method", [*METHODS, "back-translation"])
def test_resuming_in_the_middle_of_a_round_is_exact(method, arch, warm, tmp_path):
    options = {"method": method, "max_steps": 9, "save_strategy": "steps", "save_steps": 4, "optim": "adamw_torch"}
    options |= {"generation_batch_size": 18, "max_tokens_per_batch": 60, "real_share": 0.25, "learning_rate": 1e-3}
    unbroken, resumed = (semi_trainer(DualModel.from_pretrained(warm / arch), tmp_path / n, **options) for n in "ab")
    unbroken.train()
    assert json.loads((tmp_path / "a/checkpoint-4/resume_state.json").read_text())["loader"]["waiting"]
    resumed.train(resume_from_checkpoint=str(tmp_path / "a/checkpoint-4"))
    assert same_weights(resumed.model, unbroken.model)


@pytest.mark.parametrize(("middle", "beams"), [("greedy", 1), ("beam", 4), ("sample", 1)])
def test_a_round_trip_step_is_the_gradient_of_giving_the_original_back(middle, beams, trained, pair_folder, tmp_path):
    plain, texts = DualModel.from_pretrained(pair_folder), (ENGLISH[200:203], GERMAN[300:303])
    loss = 0
    for lang, sentences, back in zip(("de", "en"), texts, (plain.yx, plain.xy), strict=True):
        middles = translate(plain, sentences, lang, beams, dual=False, engine="transformers")
        loss -= sum(
            plain_log_p(back, best.text, original) for (best,), original in zip(middles, sentences, strict=True)
        )
    (loss / 3).backward()
    torch.optim.SGD(plain.parameters(), lr=0.01).step()
    options = {"back_translation": middle, "temperature": 1e-4, "real_share": 0, "generation_batch_size": 3}
    semi_trainer(trained, tmp_path, texts, **options).train()
    torch.testing.assert_close(weights(trained), weights(plain), atol=1e-5, rtol=0)


def test_a_step_on_real_pairs_is_one_of_dsl(tmp_path):
    mixed = semi_trainer(new_pair(), tmp_path, real_share=1, lambda_xy=0.05)
    mixed.train()
    assert same_weights(mixed.model, train(new_pair(), tmp_path, lambda_xy=0.05).model)
    assert not same_weights(mixed.model, train(new_pair(), tmp_path, lambda_xy=0).model)


def test_the_share_of_real_pairs_follows_its_schedule(trained, tmp_path):
    trainer = semi_trainer(trained, tmp_path, max_steps=100, real_share=0.8, final_real_share=0.0)
    real = ["weights" not in inputs for inputs in islice(trainer.get_train_dataloader(), 100)]
    assert (sum(real[:50]), sum(real[50:]), real_steps(100, trainer.args)) == (30, 10, 40)


@pytest.mark.parametrize(("method", "fresh"), [("round-trip", True), ("back-translation", False)])
def test_only_the_round_trip_translates_with_the_current_weights(method, fresh, trained, tmp_path):
    options = {"method": method, "real_share": 0, "ema_decay": 0}
    loader = semi_trainer(trained, tmp_path, (ENGLISH[:1], None), **options).get_train_dataloader()
    first = next(batches := iter(loader))["batches"]["yx"]["input_ids"]
    trained.forward_model.final_logits_bias[0, 70] = 100
    assert torch.equal(next(batches)["batches"]["yx"]["input_ids"], first) != fresh


def test_monolingual_text_is_translated_by_a_moving_average_of_the_weights(trained, pair_folder, tmp_path):
    average, sentences, seen = DualModel.from_pretrained(pair_folder), ENGLISH[200:208], []

    def greedy(pair):
        return sorted(best.text for (best,) in translate(pair, sentences, "de", 1, dual=False, engine="transformers"))

    class Follow(TrainerCallback):
        def on_step_end(self, args, state, *_, **kwargs):
            kept, now = min(0.45, state.global_step / (state.global_step + 3)), weights(trained)
            average.load_state_dict({name: old.lerp(now[name], 1 - kept) for name, old in weights(average).items()})
            averaged.append(greedy(average))
            latest.append(greedy(trained))

    def note(module, _, batch):
        if module.training:
            seen.append(sorted(module.tokenizer.batch_decode(batch["input_ids"], skip_special_tokens=True)))

    averaged, latest = [greedy(average)], [greedy(trained)]
    options = {
        "max_steps": 5,
        "ema_decay": 0.45,
        "real_share": 0,
        "learning_rate": 0.02,
        "max_tokens_per_batch": 2000,
    }
    trainer = semi_trainer(trained, tmp_path, (sentences, GERMAN[300:308]), **options)
    trained.yx.register_forward_pre_hook(note, with_kwargs=True)
    trainer.add_callback(Follow())
    trainer.train()
    assert seen == averaged[:5] and seen != latest[:5] and seen != averaged[:1] * 5


@pytest.mark.parametrize("method", METHODS)
def test_text_in_one_language_on_two_processes(method, corpus, mono, pair_folder, trained, tmp_path):
    flags = ["--init_from", pair_folder, "--method", method, "--real_share", 0, "--max_steps", 3, "--use_cpu"]
    succeed_in_children(command, "semi", *corpus, *mono[2:], *flags, "--load_best_model_at_end", "false", count=2)
    end = DualModel.from_pretrained(tmp_path / "out")
    assert not same_weights(end.xy, trained.xy) and same_weights(end.yx, trained.yx) == (method == "round-trip")


def test_the_recipe_with_a_control_new_lms_and_its_logs(corpus, mono, pair_folder, trained, tmp_path, monkeypatch):
    shrink_models(monkeypatch.setitem)
    flags = ["--method", "game", "--control", "--retrain_lms", "--lm_steps", 2, "--max_steps", 4]
    status, table, notes = hf_dual("semi", *corpus, *mono, "--init_from", pair_folder, *flags)
    assert status == 0, notes
    assert [line.split("|")[1].strip() for line in table.splitlines()[2:5]] == ["warm start", "control", "game"]
    control, game = notes.split("Training control: 4 steps")[1].split("Training game: 4 steps")
    for name in (
        "reward_lm_x",
        "reward_reconstruction_y",
        "back_translation_tokens_x",
        "eval_round_trip_bleu_yx",
        "gap_squared",
    ):
        assert f" {name} " in game
    assert f"Round trip: {SHORT[0][0]} → " in game and "back_translation_tokens" not in control
    assert DualModel.from_pretrained(tmp_path / "out").source_lm.config.vocab_size != len(trained.lms[0].tokenizer)


def test_a_collapse_is_reported_and_the_best_pair_is_kept(corpus, mono, pair_folder, tmp_path, monkeypatch):
    training_step = DualSemiTrainer.training_step

    def ruining(trainer, *args, **kwargs):
        trainer.model.backward_model.final_logits_bias[0, 70] = 100
        return training_step(trainer, *args, **kwargs)

    monkeypatch.setattr(DualSemiTrainer, "training_step", ruining)
    status, table, notes = hf_dual(
        "semi", *corpus, *mono, "--init_from", pair_folder, "--max_steps", 9, "--eval_steps", 2
    )
    assert status == 0 and "warning: round-trip collapsed" in notes
    assert "stopped at step 2: the de-en translations are full of repetitions" in table
    assert same_pairs(tmp_path / "out", pair_folder)


@pytest.mark.parametrize(
    ("outputs", "bleu", "sign"),
    [
        (GERMAN[20:40], 20, None),
        ([""] * 20, 0, "half as long"),
        (["der " * 9] * 20, 0, "repetitions"),
        ([" ".join(GERMAN[n : n + 3]) for n in range(20)], 20, "twice as long"),
        (GERMAN[:1] * 20, 20, "the same for different inputs"),
        (ENGLISH[:20], 20, "copies"),
        (GERMAN[20:40], 9, "half the BLEU"),
    ],
)
def test_the_signs_of_a_collapse(outputs, bleu, sign):
    start = symptoms(ENGLISH[:20], GERMAN[:20]) | {"bleu": 20}
    found = diagnosis(start, symptoms(ENGLISH[:20], outputs) | {"bleu": bleu})
    assert found is None if sign is None else sign in found


def test_sentences_too_long_for_a_model_are_left_out(trained, tmp_path):
    long = "dog " * 600
    semi_trainer(trained, tmp_path, ([long, ENGLISH[0]], [long]), method="game", real_share=0).train()
    with pytest.raises(ValueError, match="too long for the models"):
        semi_trainer(trained, tmp_path, ([long], None), real_share=0).train()


def test_wrong_flags_are_named(corpus, mono, pair_folder, tmp_path):
    start = ["--init_from", pair_folder]
    assert "--init_from" in fail("semi", *corpus, *mono)
    assert "--source_mono, --target_mono or both" in fail("semi", *corpus, *start)
    assert "--train" in fail("semi", *corpus[2:], *mono, *start)
    for flag, value in [("real_share", 2), ("num_samples", 0), ("temperature", 0), ("paper_update", "true")]:
        assert flag in fail("semi", *corpus, *mono, *start, f"--{flag}", value)
    assert not (tmp_path / "out").exists()
