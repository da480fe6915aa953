"""What follows from the evaluations during a training: its end, and who translates the monolingual text."""

import pytest
from builders import ENGLISH, GERMAN, ONE_SGD_STEP, PAIRS, SHORT, new_pair, new_trainer
from transformers import TrainerCallback, TrainerControl, TrainerState

from hf_dual import DualSemiArguments, DualSemiTrainer, DualTrainingArguments
from hf_dual.phrases.corpus import align_corpus
from hf_dual.phrases.decoder import train_phrases
from hf_dual.training.callbacks import PlateauGuard


class Rates(TrainerCallback):
    def __init__(self):
        self.seen = []

    def on_pre_optimizer_step(self, args, state, control, optimizer, **kwargs):
        self.seen.append(optimizer.param_groups[0]["lr"])


@pytest.mark.parametrize(
    ("scores", "losses", "rates"),
    [
        ([5, 4, 4, 4, 4], [1, 1, 1, 1, 1], [1] * 7 + [0.5]),
        ([5, 4, 4, 4, 4], [5, 4, 3, 2, 1], [1] * 10),
        ([5, 4, 6, 4, 7], [1, 1, 1, 1, 1], [1] * 10),
    ],
)
def test_a_plateau_of_both_score_and_loss_cools_the_training_down_and_ends_it(scores, losses, rates, tmp_path):
    settings = {"max_steps": 10, "eval_strategy": "steps", "eval_steps": 2, "plateau_patience": 2}
    trainer = new_trainer(new_pair(), tmp_path, eval_dataset=SHORT, callbacks=[used := Rates()], **settings)
    results = iter(zip(scores, losses, strict=True))
    trainer.validator.evaluate = lambda *_: dict(zip(("eval_bleu", "eval_loss"), next(results), strict=True))
    trainer.train()
    assert used.seen == pytest.approx([0.01 * share for share in rates])


def test_the_rate_stays_at_its_peak_until_its_last_share(tmp_path):
    settings = {"max_steps": 10, "warmup_steps": 2, "decay_share": 0.4, "lr_scheduler_type": "linear"}
    new_trainer(new_pair(), tmp_path, callbacks=[used := Rates()], **settings).train()
    assert used.seen == pytest.approx([0.01 * share for share in (0, 0.5, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25)])


@pytest.mark.parametrize(("rates", "cooling"), [([3, 2, 2, 2], (30, 42)), ([3, 1, 3, 3], None)])
def test_a_plateau_is_judged_from_where_the_rate_last_rose_and_gets_a_whole_decay(rates, cooling, tmp_path):
    state, guard = TrainerState(), PlateauGuard()
    for step, rate, score in zip((10, 20, 30, 40), rates, (9, 5, 6, 7), strict=True):
        state.log_history += [{"step": step, "learning_rate": rate}, {"step": step, "eval_bleu": score}]
    guard.on_evaluate(DualTrainingArguments(tmp_path, plateau_patience=2, decay_share=0.4), state, TrainerControl())
    assert guard.cooling == cooling


def test_the_better_of_a_direction_and_its_table_translates(trained, tmp_path):
    good = train_phrases(align_corpus(PAIRS), GERMAN)
    useless = train_phrases(align_corpus([("Ja.", "Yes.")]), ["Yes."])
    args = DualSemiArguments(tmp_path, **ONE_SGD_STEP, generation_batch_size=1, real_share=0, eval_strategy="steps")
    texts = {"monolingual": (ENGLISH[:1], GERMAN[1:2]), "train_dataset": PAIRS[:8], "eval_dataset": PAIRS[:20]}
    trainer = DualSemiTrainer(trained, args, phrase_tables=[good, useless], **texts)
    trainer.train()
    first = trainer.state.log_history[0]
    assert first["eval_table_bleu_xy"] > first["eval_teaching_bleu_xy"]
    sources = {way: batch["input_ids"].tolist() for way, batch in trainer.guard.last_inputs["batches"].items()}
    assert trained.yx.decode(sources["yx"]) == [good.translate(ENGLISH[:1])[0][0].text]
    assert trained.xy.decode(sources["xy"]) != [useless.translate(GERMAN[1:2])[0][0].text]
