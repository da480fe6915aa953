"""Learning from monolingual text: the round trip, the dual game and, to compare with, one-shot back-translation."""

import copy
import logging
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import torch
from torch import nn
from transformers import EvalPrediction

from hf_dual.data.loading import trainable_rows
from hf_dual.data.mixing import evenly_spaced, sample
from hf_dual.data.request import Request
from hf_dual.dual_model.model import DualModel
from hf_dual.errors import InputError
from hf_dual.evaluation.collapse import symptoms
from hf_dual.evaluation.metrics import BLEU, Output
from hf_dual.losses import smoothed_nll
from hf_dual.models.base import Example
from hf_dual.phrases.decoder import PhraseDecoder
from hf_dual.runtime.processes import on_main_process
from hf_dual.training.arguments import DualSemiArguments
from hf_dual.training.back_translation import BackTranslator, Synthetic
from hf_dual.training.callbacks import CollapseGuard, MovingAverage
from hf_dual.training.dual import DualOutput, DualSeq2SeqTrainer
from hf_dual.training.loader import BatchLoader
from hf_dual.training.semi_loader import SemiLoader, real_steps
from hf_dual.training.teachers import Teachers
from hf_dual.training.terms import forward_pass, r_drop_of
from hf_dual.training.validation import RECONSTRUCTION

logger = logging.getLogger(__name__)

_ROUND_TRIPS, _SHOWN = 200, 2  # validation sentences that are translated back, and of those, logged


class DualSemiTrainer(DualSeq2SeqTrainer):
    """Improves a dual model with monolingual text. A step is one of DSL on real pairs, or one on synthetic examples.

    The starting weights are validated too, so `load_best_model_at_end` never ends on worse ones. If the translations
    collapse, the training ends, and `trainer.collapse` says why.

    Args:
        model: A dual model that translates already.
        args: The settings, which must include `max_steps`.
        monolingual: The source's and the target's text, each as a list of sentences, anything that `--source_mono`
            takes, or None.
        phrase_tables: One for each direction. In the round trip it translates in that direction's place, as long as
            it has the better BLEU in the latest evaluation.
        **kwargs: As for `DualSeq2SeqTrainer`; `train_dataset` holds the real pairs.

    Example:
        >>> args = DualSemiArguments("my-model", method="round-trip", max_steps=2, generation_batch_size=4)
        >>> DualSemiTrainer(model, args, monolingual=(["A cat runs."], None), train_dataset=pairs).train()
    """

    evaluates_first = True

    def __init__(
        self,
        model: DualModel,
        args: DualSemiArguments,
        *,
        monolingual: Sequence[Any],
        phrase_tables: Sequence[PhraseDecoder] = (),
        **kwargs: Any,
    ) -> None:
        if not isinstance(args, DualSemiArguments) or args.max_steps < 1:
            raise InputError("Training on monolingual text needs DualSemiArguments with max_steps.")
        if isinstance(monolingual, str) or len(monolingual) != 2 or all(text is None for text in monolingual):
            raise InputError("Give monolingual as (source text, target text). One of the two may be None.")
        if args.method == "game" and not model.lms and min(args.real_share, args.final_real_share) < 1:
            raise InputError("The game's reward needs language models, and this dual model has none.")
        args = copy.copy(args)
        if any(text is None for text in monolingual):  # then a step may train one direction alone
            args.ddp_find_unused_parameters = True
            if args.is_sharded and args.method == "game":  # and in the game not the same one in every process
                raise InputError("With FSDP, the game needs monolingual text in both languages.")
        super().__init__(model, args, **kwargs)
        author = model.trainable_copy().to(args.device) if args.ema_decay else model
        if 0 < args.ema_decay < 1:
            self.add_callback(MovingAverage(model, author, args.ema_decay))
        self.add_callback(CollapseGuard(self))
        self.validator.extra_metrics.append(self._round_trip_metrics)
        self._texts = []
        for direction, text in zip(author.directions, monolingual, strict=True):
            if text is not None:
                rows = trainable_rows(text, Request((direction.source_lang,), token=args.hub_token))
                self._texts.append((BackTranslator(author, direction, self.args), rows))
        if (args.metric_for_best_model or "").removeprefix("eval_") == RECONSTRUCTION:
            self.validator.extra_metrics.append(self._reconstruction)
        if phrase_tables and args.table_teaches and args.method == "round-trip":
            teachers = Teachers(model, [author for author, _ in self._texts], phrase_tables, bool(args.hint_share))
            self.add_callback(teachers)
            self.validator.extra_metrics.append(teachers.metrics)

    def compute_loss(
        self, model: nn.Module, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """As for `DualSeq2SeqTrainer` on real pairs. A monolingual sentence's loss is that of its synthetic examples:

        −likelihood · log P(s|m)   for the direction that gives the sentence s back from its translation m,
        −reward · log P(m|s)       in the game, for the direction that wrote m.
        """
        if "weights" not in inputs:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        loss = reconstruction = torch.zeros(inputs["sentences"], device=self.model.device)
        batches, has_r_drop = inputs["batches"], self.model.training and self.args.has_r_drop_in(self.state.global_step)
        for name, scores in forward_pass(model, batches, self.model, self.args, ["distribution"] * has_r_drop).items():
            owners, likelihoods, rewards = inputs["weights"][name].unbind(dim=1)
            nll = smoothed_nll(scores.log_p, scores.smoothing_term, self.args.label_smoothing_factor)
            nll = nll + self.args.r_drop * r_drop_of(scores, batches[name]) if has_r_drop else nll
            loss = loss.index_add(0, owners.long(), likelihoods * nll - rewards * scores.log_p)
            reconstruction = reconstruction.index_add(0, owners.long(), likelihoods * scores.log_p.detach())
        mean = self.mean_loss(outputs := DualOutput(log_p_reconstruction=reconstruction, loss=loss), num_items_in_batch)
        return (mean, outputs) if return_outputs else mean

    def collate_synthetic(self, rows: list[Synthetic]) -> dict[str, Any]:
        inputs: dict[str, Any] = {"batches": {}, "weights": {}, "sentences": len(rows)}
        for name, direction in zip(Synthetic._fields, self.model.directions, strict=True):
            if owned := [(owner, example) for owner, row in enumerate(rows) for example in getattr(row, name)]:
                inputs["batches"][name] = direction.collate(
                    [Example(example.source, example.target) for _, example in owned]
                )
                inputs["weights"][name] = torch.tensor(
                    [[n, example.likelihood, example.reward] for n, example in owned]
                )
        return inputs

    def get_train_dataloader(self) -> SemiLoader:
        real = BatchLoader(self.batcher(), self.collate, self.args, endless=True)
        return SemiLoader(real, self._texts, self.collate_synthetic)

    def real_steps(self) -> int:
        return real_steps(self.args.max_steps, self.args)

    def count_sentences(self, inputs: dict[str, Any]) -> int:
        return inputs.get("sentences") or super().count_sentences(inputs)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        super().log(logs | self.callback_handler.train_dataloader.figures if "loss" in logs else logs, start_time)

    def _reconstruction(self, texts: EvalPrediction, translate: Callable[..., list[str]]) -> dict[str, float]:
        """It needs no validation pairs (Lample et al. 2018)."""
        samples = on_main_process(lambda: [evenly_spaced(sample(rows), _ROUND_TRIPS) for _, rows in self._texts])
        scores = []
        for (author, _), sentences in zip(self._texts, samples, strict=True):
            there, back = self.model.translators(author.direction.target_lang)
            returned = translate(back, translate(there, sentences))
            scores.append(BLEU.score(Output(there.source_lang, [], sentences, returned)))
        return {RECONSTRUCTION: fmean(scores)}

    def _round_trip_metrics(self, texts: EvalPrediction, translate: Callable[..., list[str]]) -> dict[str, float]:
        """For each direction, the symptoms of a collapse and the BLEU of translating there and back."""
        metrics: dict[str, float] = {}
        for there, back in (self.model.directions, self.model.directions[::-1]):
            sources, translations = texts.inputs[there.name], texts.predictions[there.name]
            returned, figures = translate(back, translations[:_ROUND_TRIPS]), symptoms(sources, translations)
            figures["round_trip_bleu"] = BLEU.score(Output(there.source_lang, [], sources[:_ROUND_TRIPS], returned))
            metrics |= {f"{name}_{there.name}": value for name, value in figures.items()}
            for trip in zip(sources[:_SHOWN], translations, returned, strict=False):
                logger.info("Round trip: " + " → ".join(text[:200] for text in trip))
        return metrics
