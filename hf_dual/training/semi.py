"""Learning from monolingual text: the round trip, the dual game and, to compare with, one-shot back-translation."""

import copy
import logging
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers.trainer_utils import PredictionOutput

from hf_dual.data.mixing import Rows
from hf_dual.errors import InputError
from hf_dual.evaluation.collapse import diagnosis, symptoms
from hf_dual.evaluation.metrics import score_translations
from hf_dual.models.pair import DualModel
from hf_dual.training.arguments import SemiTrainingArguments
from hf_dual.training.averaging import MovingAverage
from hf_dual.training.dual import DualSeq2SeqTrainer
from hf_dual.training.lessons import Lesson, Teacher
from hf_dual.training.loader import BatchLoader
from hf_dual.training.losses import smoothed_nll
from hf_dual.training.rounds import RoundLoader, real_steps

logger = logging.getLogger(__name__)

_ROUND_TRIPS, _SHOWN = 200, 2  # validation sentences that are translated back, and of those, logged


class SemiTrainer(DualSeq2SeqTrainer):
    """A step is one of DSL on real pairs, or one on the lessons of monolingual sentences.

    `monolingual` has the source's and the target's sentences; either may be None. The starting weights are
    validated too, so `load_best_model_at_end` never ends on worse ones. A collapse ends the training.
    """

    evaluates_first = True

    def __init__(
        self, model: DualModel, args: SemiTrainingArguments, *, monolingual: Sequence[Rows | None], **kwargs: Any
    ) -> None:
        if args.max_steps < 1:
            raise InputError("Training on monolingual text needs max_steps.")
        if args.method == "game" and not model.lms and min(args.real_share, args.final_real_share) < 1:
            raise InputError("The game's reward needs language models, and this pair has none.")
        if any(rows is None for rows in monolingual):  # then a step may train one direction alone
            args.ddp_find_unused_parameters = True
        super().__init__(model, args, **kwargs)
        author = model
        if args.teacher_decay:
            author = copy.deepcopy(model.with_language_models([])).with_language_models(model.lms).to(args.device)
        if 0 < args.teacher_decay < 1:
            self.add_callback(MovingAverage(model, author, args.teacher_decay))
        self._teachers = [
            (Teacher(author, side, args), rows) for side, rows in enumerate(monolingual) if rows is not None
        ]
        self._loader: RoundLoader | None = None
        self.collapse: str | None = None

    def get_train_dataloader(self) -> Any:
        args = self.args
        sharing = args.process_index, args.world_size, args.gradient_accumulation_steps
        real = BatchLoader(self.batcher(), self.collate, *sharing, endless=True)
        self._loader = RoundLoader(real, self._teachers, self.collate_lessons, args)
        return self._loader

    def real_steps(self) -> int:
        return real_steps(self.args.max_steps, self.args)

    def collate_lessons(self, lessons: list[Lesson]) -> dict[str, Any]:
        inputs: dict[str, Any] = {"batches": {}, "weights": {}, "sentences": len(lessons)}
        for side, (name, translator) in enumerate({"xy": self.model.xy, "yx": self.model.yx}.items()):
            if rows := [(owner, example) for owner, lesson in enumerate(lessons) for example in lesson[side]]:
                inputs["batches"][name] = translator.collate([(example[0], example[1]) for _, example in rows])
                inputs["weights"][name] = torch.tensor([[owner, *example[2:]] for owner, example in rows])
        return inputs

    def count_sentences(self, inputs: dict[str, Any]) -> int:
        return inputs.get("sentences") or super().count_sentences(inputs)

    def sentence_terms(self, model: nn.Module, inputs: dict[str, Any]) -> dict[str, Tensor]:
        if "weights" not in inputs:
            return super().sentence_terms(model, inputs)
        loss = reconstruction = torch.zeros(inputs["sentences"], device=self.model.device)
        for name, (log_p, mean_log_p) in model(**inputs["batches"]).items():
            owners, likelihoods, gains = inputs["weights"][name].unbind(dim=1)
            losses = likelihoods * smoothed_nll(log_p, mean_log_p, self.args.label_smoothing_factor) - gains * log_p
            loss = loss.index_add(0, owners.long(), losses)
            reconstruction = reconstruction.index_add(0, owners.long(), likelihoods * log_p.detach())
        return {"log_p_reconstruction": reconstruction, "loss": loss}

    def describe(self) -> str:
        args = self.args
        shares = f"{args.real_share:.0%} to {args.final_real_share:.0%} real pairs"
        return f"{super().describe()}, {shares}, {args.num_middles} {args.middle} of each monolingual sentence"

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        super().log(logs | self._loader.figures if "loss" in logs and self._loader else logs, start_time)

    def predict(
        self,
        test_dataset: Any,
        ignore_keys: Any = None,
        metric_key_prefix: str = "test",
        num_beams: int | None = None,
        **gen_kwargs: Any,
    ) -> PredictionOutput:
        """With the round-trip BLEU and the symptoms of a collapse, for each direction."""
        output = super().predict(test_dataset, ignore_keys, metric_key_prefix, num_beams, **gen_kwargs)
        for way, back, lang in zip(("xy", "yx"), ("yx", "xy"), self.model.config.languages, strict=True):
            sources, middles = output.label_ids[back], output.predictions[way]
            returned = self.translate_plainly(middles[:_ROUND_TRIPS], lang, num_beams, **gen_kwargs)
            figures = symptoms(sources, middles)
            figures["round_trip_bleu"] = score_translations(returned, sources[:_ROUND_TRIPS], lang).bleu
            output.metrics.update({f"{metric_key_prefix}_{name}_{way}": value for name, value in figures.items()})
            for trip in zip(sources[:_SHOWN], middles, returned, strict=False):
                logger.info("Round trip: " + " → ".join(text[:200] for text in trip))
        return output

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        metrics = super().evaluate(*args, **kwargs)
        if self.is_in_train and self.should_stop():
            logger.warning(self.collapse)
            self.control.should_training_stop = True
        return metrics

    def should_stop(self) -> bool:
        """Judged from the logs, which a checkpoint keeps."""
        evaluations = [logs for logs in self.state.log_history if "eval_length_ratio_xy" in logs]
        for way, direction in zip(("xy", "yx"), self.model.config.directions, strict=True):
            figures = [
                {name.removeprefix("eval_").removesuffix(f"_{way}"): logs[name] for name in logs if name.endswith(way)}
                for logs in evaluations
            ]
            if figures and (sign := diagnosis(figures[0], figures[-1])):
                self.collapse = (
                    f"{self.args.run_name or 'Training'} collapsed and was stopped at step {evaluations[-1]['step']}: "
                    f"the {direction} translations are {sign}. Lower --learning_rate, or raise --real_share."
                )
                return True
        return False
