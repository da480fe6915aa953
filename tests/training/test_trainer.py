import math
import re

import datasets
import pytest
import torch
from builders import PAIRS, ROOT, new_pair, new_trainer, same_weights, train, weights
from transformers import Seq2SeqTrainer, TrainerCallback

from hf_dual import DualModel, DualSeq2SeqTrainer, DualTrainingArguments, InputError, NonFiniteLossError

pytestmark = pytest.mark.slow


def test_it_is_a_seq2seq_trainer():
    assert issubclass(DualSeq2SeqTrainer, Seq2SeqTrainer)


def test_language_models_stay_frozen_and_in_eval_mode(tmp_path):
    pair, modes = new_pair(dropout=0.1), []
    before = [weights(lm) for lm in pair.lms]
    for i, scorer in enumerate(pair.scorers):
        scorer.register_forward_pre_hook(
            lambda part, _, i=i: modes.append((i, any(m.training for m in part.modules())))
        )
    train(pair, tmp_path, PAIRS, max_steps=2, optim="adamw_torch", weight_decay=0.5)
    assert sorted(modes[:8]) == [(0, True)] * 2 + [(1, True)] * 2 + [(2, False)] * 2 + [(3, False)] * 2
    torch.testing.assert_close([weights(lm) for lm in pair.lms], before, atol=0, rtol=0)
    assert all(parameter.grad is None for lm in pair.lms for parameter in lm.parameters())


def test_reporters_get_likelihoods_gap_and_bleu(trained, tmp_path):
    logged = {}

    class Reporter(TrainerCallback):
        def on_log(self, args, state, control, logs=None, **kwargs):
            logged.update(logs)

    options = {"logging_steps": 1, "eval_strategy": "steps", "learning_rate": 0.0}
    train(trained, tmp_path, PAIRS[:8], eval_dataset=PAIRS[8:20], callbacks=[Reporter()], **options)
    for prefix, pairs in [("", PAIRS[:8]), ("eval_", PAIRS[8:20])]:
        scores = trained.score(pairs)
        for name in ("log_p_y_given_x", "log_p_x_given_y", "gap"):
            assert logged[prefix + name] == pytest.approx(sum(s[name] for s in scores) / len(pairs), abs=1e-3)
        assert logged[prefix + "gap_squared"] == pytest.approx(sum(s["gap"] ** 2 for s in scores) / len(pairs), 1e-4)
    assert logged["eval_bleu_xy"] > 10 and logged["eval_bleu_yx"] > 10
    assert logged["grad_norm"] == pytest.approx(math.hypot(logged["grad_norm_xy"], logged["grad_norm_yx"]))


def test_data_sets_in_any_layout_train_alike(tmp_path):
    rows = [{"de": y, "en": x} for x, y in PAIRS[:8]]
    expected = train(new_pair(), tmp_path, PAIRS[:8]).model
    for data in (rows, datasets.Dataset.from_list(rows), datasets.Dataset.from_dict({"translation": rows})):
        assert same_weights(train(new_pair(), tmp_path, data).model, expected)


def test_an_epoch_sees_every_pair_once(tmp_path):
    pair, seen = new_pair(), []
    pair.xy.register_forward_pre_hook(
        lambda module, _, batch: seen.extend(batch["input_ids"].tolist() if module.training else []), with_kwargs=True
    )
    trainer = train(pair, tmp_path, PAIRS[:50], max_steps=-1, num_train_epochs=2, max_tokens_per_batch=100)
    texts = pair.xy.tokenizer.batch_decode(seen, skip_special_tokens=True)
    assert sorted(texts[:50]) == sorted(texts[50:]) == sorted(x for x, _ in PAIRS[:50])
    assert texts[:50] != texts[50:]
    assert trainer.state.epoch == 2


@pytest.mark.parametrize("accumulation", [1, 2])
def test_resuming_ends_with_the_weights_of_an_unbroken_run(accumulation, tmp_path):
    options = {"max_steps": 11, "save_strategy": "steps", "save_steps": 7, "optim": "adamw_torch"}
    options |= {"max_tokens_per_batch": 100, "gradient_accumulation_steps": accumulation}
    unbroken = train(new_pair(dropout=0.1), tmp_path / "a", PAIRS[:30], **options)
    resumed = new_trainer(
        new_pair(dropout=0.1, seed=5).with_language_models(unbroken.model.lms), tmp_path / "b", PAIRS[:30], **options
    )
    resumed.train(resume_from_checkpoint=str(tmp_path / "a/checkpoint-7"))
    assert same_weights(resumed.model, unbroken.model)


def test_the_best_checkpoint_is_loaded_at_the_end(tmp_path):
    options = {"save_strategy": "steps", "save_steps": 1, "eval_strategy": "steps", "eval_steps": 1, "max_steps": 3}
    # The highest loss counts as best, which makes it the first checkpoint and not the last.
    options |= {"load_best_model_at_end": True, "metric_for_best_model": "loss", "greater_is_better": True}
    trainer = train(new_pair(), tmp_path, PAIRS[:4], eval_dataset=PAIRS[:4], lambda_xy=0, lambda_yx=0, **options)
    assert same_weights(trainer.model, DualModel.from_pretrained(tmp_path / "checkpoint-1"))
    assert not same_weights(trainer.model, DualModel.from_pretrained(tmp_path / "checkpoint-3"))


class Sabotage(TrainerCallback):
    def __init__(self, step, harm):
        self.step, self.harm = step, harm

    def on_step_end(self, args, state, control, model=None, **kwargs):
        if state.global_step == self.step:
            self.harm(model)


def _fill(weight, value):
    weight.data.fill_(value)


@pytest.mark.parametrize(
    ("step", "harm", "cause"),
    [
        (3, lambda pair: _fill(pair.backward_model.lm_head.weight, math.nan), "log_p_x_given_y is nan"),
        (3, lambda pair: _fill(pair.target_lm.lm_head.weight, math.nan), "log_p_y is nan"),
        (
            3,
            lambda pair: pair.forward_model.lm_head.weight.register_hook(lambda g: g * math.nan),
            "grad_norm_xy is nan",
        ),
        (4, lambda pair: _fill(pair.forward_model.lm_head.weight, math.inf), "the weight xy.model.model.shared"),
        (4, lambda pair: _fill(pair.forward_model.lm_head.weight, 1e30), "log_p_y_given_x is nan"),
    ],
    ids=["translator", "language model", "gradient", "just before a save", "finite weights that overflow"],
)
def test_a_non_finite_loss_stops_the_run_and_leaves_the_last_good_checkpoint(step, harm, cause, tmp_path):
    options = {"max_steps": 8, "save_strategy": "steps", "save_steps": 2, "save_total_limit": 1}
    with pytest.raises(NonFiniteLossError, match=f"after {step} steps.*{cause}.*checkpoint-2"):
        train(new_pair(), tmp_path, PAIRS, callbacks=[Sabotage(step, harm)], **options)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint-2"]
    assert all(map(math.isfinite, DualModel.from_pretrained(tmp_path / "checkpoint-2").score(PAIRS[:1])[0].values()))


def test_a_ruined_language_model_is_named_also_when_it_scores_beforehand(tmp_path):
    pair = new_pair()
    _fill(pair.target_lm.lm_head.weight, math.nan)
    with pytest.raises(NonFiniteLossError, match=r"after 0 steps.*log_p_y is -inf"):
        train(pair, tmp_path, max_steps=3)


def test_ruin_in_the_very_last_step_is_noticed(tmp_path):
    with pytest.raises(NonFiniteLossError, match="no checkpoint yet"):
        train(new_pair(), tmp_path, learning_rate=1e38)


def test_pairs_too_long_for_a_model_are_skipped_with_a_count(tmp_path, caplog):
    train(new_pair(), tmp_path, [*PAIRS[:3], ("dog " * 600, "Hund")], max_steps=2)
    assert "Skipped 1 of 4" in caplog.text
    with pytest.raises(InputError, match="longer than the models"):
        train(new_pair(), tmp_path, [("dog " * 600, "Hund")])


def test_the_duality_term_needs_language_models(tmp_path):
    with pytest.raises(InputError, match="two language models"):
        new_trainer(new_pair().with_language_models([]), tmp_path)


@pytest.mark.parametrize("wrong", [{"lambda_xy": -1}, {"lambda_yx": math.nan}, {"max_tokens_per_batch": 0}])
def test_wrong_arguments_are_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        DualTrainingArguments(**wrong)


def test_the_documented_example_runs(pair_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, part in {"my-en-de": "en-de", "my-de-en": "de-en", "my-lm-en": "lm-en", "my-lm-de": "lm-de"}.items():
        (tmp_path / name).symlink_to(pair_folder / part)
    exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)), {})
    assert not same_weights(DualModel.from_pretrained("my-model"), DualModel.from_pretrained(pair_folder))
