"""The ways in that a researcher uses, none of which needs a private name."""

import copy
import doctest
import inspect
import json
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from builders import ENGLISH, PAIRS, ROOT, SHORT, new_pair, new_trainer, same_weights, write_aligned
from children import shrink_models
from transformers import EarlyStoppingCallback, Seq2SeqTrainer, Trainer, TrainerCallback, pipeline
from transformers.utils import ModelOutput

import hf_dual
from hf_dual import (
    DualModel,
    DualSemiArguments,
    DualSemiTrainer,
    DualSeq2SeqTrainer,
    InputError,
    LossTerm,
    Noised,
    stages,
)
from hf_dual.training import base, language_model

pytestmark = pytest.mark.slow


@pytest.fixture
def beside_a_run(pair_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(pair_folder, "runs/en-de")
    shrink_models(monkeypatch.setitem)


def test_the_examples_of_the_page_on_extending(beside_a_run, capsys):
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S))
    assert not re.search(r"\._", code)
    exec(code, names := {"__name__": "example"})
    logs, report = names["run"].logs["mine"].rows, capsys.readouterr().out
    assert "differs from the control in own parts (distance + drop_a_word against the usual)." in report
    assert any("eval_exact_xy" in row for row in logs) and any(row.get("distance", 0) > 0 for row in logs)
    assert not same_weights(names["usual"], names["mine"])


def test_a_term_is_added_to_the_loss_with_its_weight(trained, tmp_path):
    inputs, args = trained.train().collate(trained.encode(PAIRS[:5])), new_trainer(trained, tmp_path).args

    def loss(*terms):
        return DualSeq2SeqTrainer(trained, args, terms=terms).compute_loss(trained, inputs).item()

    tokens = LossTerm("tokens", lambda scores, batches: batches["xy"]["attention_mask"].sum(dim=1), weight=3)
    assert loss(tokens) == pytest.approx(loss() + 3 * inputs["xy"]["attention_mask"].sum().item() / 5)
    with pytest.raises(InputError, match="one value for each sentence"):
        loss(LossTerm("mean", lambda scores, batches: scores["xy"].log_p.mean()))
    with pytest.raises(InputError, match="a name of its own"):
        loss(tokens, tokens)


def test_a_noised_row_changes_what_is_read_and_not_what_is_written(trained, tmp_path):
    def noise(rows, rng):
        return [Noised(x, y, ENGLISH[1], y) for x, y in rows]

    args = new_trainer(trained, tmp_path).args
    trainer = DualSeq2SeqTrainer(trained, args, train_dataset=PAIRS[:1], augmentations=[noise])
    batch, (x, y) = next(iter(trainer.get_train_dataloader())), PAIRS[0]
    assert trained.xy.decode(batch["xy"]["input_ids"].tolist()) == [ENGLISH[1]]
    assert [trained.xy.decode(batch[way]["labels"].tolist()) for way in ("xy", "yx")] == [[y], [x]]


def test_every_public_name_has_its_arguments_and_an_example_that_runs(beside_a_run):
    public = [getattr(hf_dual, name) for name in hf_dual.__all__ if not name.endswith("Error")]
    order = "command start initial_pair forecast with_language_models warm_start save_stage pace train_dual tune"
    order += " finish train_controls train_semi"
    assert set(order.split()) == set(stages.__all__)
    public += [getattr(stages, name) for name in order.split()]
    assert [one for one in public if not {"Args:", "Example:"} <= set(inspect.getdoc(one).split())] == []

    pair = DualModel.from_pretrained("runs/en-de")
    for direction in pair.directions:
        direction.save_pretrained(f"my-{direction.label}")
    write_aligned("mono", PAIRS[:9])
    pair.xy.save_pretrained("my-model")
    Path("guide.md").write_text("# The dog")
    names = {name: getattr(hf_dual, name) for name in hf_dual.__all__} | {"stages": stages, "torch": torch}
    names |= {"pairs": SHORT, "model": pair, "trainer": new_trainer(pair, "trainer"), "pipeline": pipeline}
    for one in [*public, type(pair.xy), type(pair.xy).__base__]:
        own = [member for member in vars(one).values() if inspect.isclass(one) and inspect.isroutine(member)]
        for example in doctest.DocTestParser().get_examples("\n\n".join(m.__doc__ or "" for m in [one, *own])):
            if "push_to_hub" not in example.source:
                exec(example.source, names)
    assert DualModel.from_pretrained("my-run").lms


HUBER = """
class Huber(DualSeq2SeqTrainer):
    def duality_term(self, gap):
        return torch.nn.functional.smooth_l1_loss(gap, 0 * gap, reduction="none")
"""


def test_a_copied_recipe_trains_and_evaluates_with_a_subclass(corpus, pair_folder, tmp_path):
    recipe = (ROOT / "recipes/dsl.py").read_text().replace('model, "dsl")', 'model, "dsl", trainer_class=Huber)')
    exec(HUBER + recipe, names := {"__name__": "copy", "torch": torch, "DualSeq2SeqTrainer": DualSeq2SeqTrainer})
    flags = ["--init_from", pair_folder, "--max_steps", 2, "--lambda_xy", 1, "--lambda_yx", 0.01]
    flags += ["--label_smoothing_factor", 0, "--load_best_model_at_end", "false"]
    names["main"]([*map(str, corpus + flags)])
    logs = json.loads((tmp_path / "out/_checkpoints/dsl/result/logs.json").read_text())
    scores = DualModel.from_pretrained(tmp_path / "out").score(SHORT)
    huber = [abs(row["gap"]) - 0.5 if abs(row["gap"]) > 1 else row["gap"] ** 2 / 2 for row in scores]
    expected = [
        1.01 * h - row["log_p_y_given_x"] - row["log_p_x_given_y"] for h, row in zip(huber, scores, strict=True)
    ]
    assert [row["eval_loss"] for row in logs if "eval_loss" in row] == [pytest.approx(sum(expected) / 4, rel=1e-4)]


def test_a_stage_of_another_trainer_is_not_taken_for_this_one(pair_folder, tmp_path):
    def stage(**options):
        run = stages.start(init_from=pair_folder, train=PAIRS[:9], validation=SHORT, output_dir=tmp_path, max_steps=1)
        stages.train_dual(run, stages.initial_pair(run), "dsl", **options)

    stage(trainer_class=partial(DualSeq2SeqTrainer, callbacks=[TrainerCallback()]))
    with pytest.raises(InputError, match='trainer_class was not set and is now "Mine"'):
        stage(trainer_class=type("Mine", (DualSeq2SeqTrainer,), {"__module__": "mine"}))
    with pytest.raises(InputError, match="no setting max_stpes"):
        stages.start(max_stpes=1)


def test_compute_loss_gives_each_sentences_values(trained, tmp_path):
    inputs = trained.collate(trained.encode(PAIRS[:5]))
    loss, outputs = new_trainer(trained, tmp_path).compute_loss(trained, inputs, return_outputs=True)
    assert isinstance(outputs, ModelOutput) and outputs.gap.requires_grad and loss == outputs.loss.mean()
    for name in ("log_p_y_given_x", "log_p_x_given_y", "log_p_x", "log_p_y", "gap"):
        assert outputs[name].tolist() == pytest.approx([row[name] for row in trained.score(PAIRS[:5])], abs=1e-3)


def test_a_loss_written_from_nothing_governs_training_and_evaluation(trained, tmp_path):
    class Forward(DualSeq2SeqTrainer):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            return -model(xy=inputs["xy"])["xy"].log_p.mean()

    before, args = copy.deepcopy(trained), new_trainer(trained, tmp_path, max_tokens_per_batch=40).args
    trainer = Forward(trained, args, train_dataset=PAIRS[:8])
    trainer.train()
    assert same_weights(trained.yx, before.yx) and not same_weights(trained.xy, before.xy)
    assert trainer.evaluate(PAIRS[:9])["eval_loss"] == pytest.approx(-sum(trained.xy.score(PAIRS[:9])) / 9, rel=1e-4)


def test_predict_and_evaluate_call_their_own_hooks(trained, tmp_path):
    events = []

    class Listener(TrainerCallback):
        def on_prediction_step(self, *args, **kwargs):
            events.append("step")

        def on_predict(self, args, state, control, metrics, **kwargs):
            events.append(("predict", metrics["test_first"]))

        def on_evaluate(self, args, state, control, metrics, **kwargs):
            events.append(("evaluate", metrics["eval_first"]))

    def first(texts):
        return {"first": (texts.inputs["yx"][0], texts.predictions["yx"][0], texts.label_ids["yx"][0])}

    args = new_trainer(trained, tmp_path, per_device_eval_batch_size=2).args
    trainer = DualSeq2SeqTrainer(trained, args, compute_metrics=first, callbacks=[Listener()])
    trainer.predict(PAIRS[:3])
    trainer.evaluate(PAIRS[:2])
    (x, y), (back,) = PAIRS[0], trained.yx.generate([PAIRS[0][1]])
    assert events == ["step", "step", ("predict", (y, back, x)), "step", ("evaluate", (y, back, x))]


def test_stock_early_stopping_follows_a_metric_of_ones_own(trained, tmp_path):
    options = {"max_steps": 9, "eval_strategy": "steps", "eval_steps": 1, "save_strategy": "steps", "save_steps": 9}
    options |= {"metric_for_best_model": "mine", "load_best_model_at_end": True}
    args, values = new_trainer(trained, tmp_path, eval_dataset=SHORT, **options).args, iter([1.0, 3.0, 2.0, 2.5])
    helpers = {"compute_metrics": lambda _: {"mine": next(values)}, "callbacks": [EarlyStoppingCallback(2)]}
    trainer = DualSeq2SeqTrainer(trained, args, train_dataset=PAIRS[:8], eval_dataset=SHORT, **helpers)
    assert trainer.train().global_step == 4
    assert same_weights(trained, DualModel.from_pretrained(tmp_path / "checkpoint-2"))


def test_the_semi_trainer_reads_files_and_leaves_the_callers_arguments_alone(trained, pair_folder, data, tmp_path):
    args = DualSemiArguments(str(tmp_path), max_steps=2, generation_batch_size=4, max_grad_norm=0, use_cpu=True)
    before, listed = args.to_dict(), DualModel.from_pretrained(pair_folder)
    for pair, text in ((trained, f"{data}.en"), (listed, ENGLISH[:20])):
        DualSemiTrainer(pair, args, monolingual=(text, None), train_dataset=PAIRS[:8]).train()
    assert args.to_dict() == before and same_weights(trained, listed)
    with pytest.raises(InputError, match="source text, target text"):
        DualSemiTrainer(trained, args, monolingual=ENGLISH)


def test_the_trainers_stand_on_one_class_that_holds_the_few_private_overrides():
    def overridden(kind):
        return [name for name in vars(kind) if re.match("_[a-z]", name) and callable(getattr(Trainer, name, None))]

    assert DualSeq2SeqTrainer.__mro__[1:3] == (base.SentenceTrainer, Seq2SeqTrainer)
    assert "compute_loss" in vars(DualSeq2SeqTrainer) and len(overridden(base.SentenceTrainer)) <= 5
    assert not any(map(overridden, (DualSeq2SeqTrainer, DualSemiTrainer, language_model.LanguageModelTrainer)))


@pytest.mark.parametrize("family", ["marian", "gru", "nllb", "llm"])
def test_token_scores_logits_and_hidden_states_come_on_request(family, published, tmp_path):
    languages = {"source_lang": "en", "target_lang": "de"}
    pair = new_pair(family) if family in ("marian", "gru") else DualModel.from_model(published(family), **languages)
    trainer, inputs = new_trainer(pair, tmp_path, lambda_xy=0, lambda_yx=0), pair.eval().collate(pair.encode(PAIRS[:3]))
    loss, plain = trainer.compute_loss(pair, inputs, return_outputs=True)
    wanted = {"output_token_log_p": True, "output_logits": True, "output_hidden_states": True}
    same, outputs = trainer.compute_loss(pair, inputs | wanted, return_outputs=True)
    assert plain.xy is None and same.item() == pytest.approx(loss.item(), rel=1e-5)

    labels, details = inputs["yx"]["labels"], outputs.yx
    by_hand = -torch.nn.functional.cross_entropy(details.logits.mT, labels, reduction="none")
    torch.testing.assert_close(details.token_log_p, by_hand)
    torch.testing.assert_close(by_hand.sum(dim=1), plain.log_p_x_given_y)
    assert details.hidden_states[-1].shape[:2] == labels.shape and details.hidden_states[-1].requires_grad
    assert family == "llm" or details.encoder_hidden_states[-1].shape[:2] == inputs["yx"]["input_ids"].shape
