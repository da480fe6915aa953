"""What follows from the evaluations during a training: its end, and who translates the monolingual text."""

import pytest
from builders import ENGLISH, GERMAN, ONE_SGD_STEP, PAIRS, SHORT, new_pair, new_trainer
from transformers import TrainerCallback

from hf_dual import DualSemiArguments, DualSemiTrainer
from hf_dual.phrases.corpus import align_corpus
from hf_dual.phrases.decoder import train_phrases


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
