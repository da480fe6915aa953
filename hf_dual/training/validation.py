"""What a dual trainer measures: the means of its loss, and the quality of plain translations both ways."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from statistics import fmean
from typing import Any

from torch import Tensor
from transformers import EvalPrediction
from transformers.trainer_utils import PredictionOutput

from hf_dual.data.batching import token_batches
from hf_dual.data.corpus import open_corpus
from hf_dual.data.loading import evaluation_pairs
from hf_dual.data.mixing import evenly_spaced
from hf_dual.data.request import Request, SentencePair
from hf_dual.decoding.decoder import Decoder
from hf_dual.engines.choice import open_engines
from hf_dual.errors import InputError
from hf_dual.evaluation.metrics import BLEU, CHRF, Output
from hf_dual.models.direction import Direction
from hf_dual.models.engine import evaluating
from hf_dual.runtime.processes import map_shared

RECONSTRUCTION = "reconstruction_bleu"  # of monolingual text that is translated there and back


def metric_names(has_lms: bool = True, is_semi: bool = False) -> set[str]:
    """What an evaluation measures, besides the metrics that are asked for."""
    names = {
        "bleu",
        "bleu_xy",
        "bleu_yx",
        "chrf_xy",
        "chrf_yx",
        "loss",
        "log_p_y_given_x",
        "log_p_x_given_y",
        "runtime",
    }
    each_way = ("round_trip_bleu", "length_ratio", "repetition", "distinct", "copied") * is_semi
    return names.union(
        ("log_p_x", "log_p_y", "gap", "gap_squared") * has_lms,
        [RECONSTRUCTION] * is_semi,
        *([f"{own}_xy", f"{own}_yx"] for own in each_way),
    )


class Validator:
    def __init__(self, trainer: Any, request: Request) -> None:
        self.trainer, self.request, self._is_evaluating = trainer, request, False
        self.extra_metrics: list[Any] = []  # functions of an `EvalPrediction` and of a way to translate

    def read(self, data: Any, most: int | None) -> Any:
        if isinstance(data, dict):
            return {name: self.read(part, most) for name, part in data.items()}
        return (
            None
            if data is None
            else evenly_spaced(evaluation_pairs(open_corpus(data, self.request, "validation")), most)
        )

    def evaluate(self, data: Any, prefix: str, options: dict[str, Any]) -> dict[str, float]:
        """Through the trainer's `predict`, which a subclass may extend."""
        trainer, metrics = self.trainer, dict[str, float]()
        if (data := trainer.eval_dataset if data is None else data) is None:
            raise InputError("Evaluation needs an eval_dataset.")
        if trainer.is_in_train:  # ruined weights would take long to decode with
            trainer.guard.check_weights()
        named = {f"_{name}": part for name, part in data.items()} if isinstance(data, dict) else {"": data}
        try:
            self._is_evaluating = True
            with trainer.signals.abandoning(trainer.model) if trainer.is_in_train else nullcontext():
                for suffix, part in named.items():
                    metrics |= trainer.predict(part, metric_key_prefix=prefix + suffix, **options).metrics
        finally:
            self._is_evaluating = False
        return metrics

    def predict(self, data: Any, prefix: str, options: dict[str, Any]) -> PredictionOutput:
        trainer, started, texts = self.trainer, time.perf_counter(), EvalPrediction({}, {}, inputs={})
        pairs = evaluation_pairs(open_corpus(data, self.request, "test"))
        chosen = trainer.args.further_metrics
        translating = partial(self._translate, options)
        with evaluating(trainer.model):
            terms = [row for row in map_shared(self._measure, pairs) if row]
            metrics = {name: fmean(row[name] for row in terms) for name in (terms[0] if terms else ())}
            metrics |= {"too_long_to_score": float(len(pairs) - len(terms))} if len(terms) < len(pairs) else {}
            for direction, sources, references in trainer.model.by_direction(pairs):
                name, translations = direction.name, translating(direction, sources)
                texts.inputs[name], texts.predictions[name], texts.label_ids[name] = sources, translations, references
                output = Output(direction.target_lang, sources, references, translations)
                metrics |= {f"{metric.name}_{name}": metric.score(output) for metric in (BLEU, CHRF, *chosen)}
            for name in ("bleu", *(metric.name for metric in chosen)):
                metrics[name] = (metrics[f"{name}_xy"] + metrics[f"{name}_yx"]) / 2
            for metric in self.extra_metrics:
                metrics |= metric(texts, translating)
        metrics |= trainer.compute_metrics(texts) if trainer.compute_metrics else {}
        metrics["runtime"] = time.perf_counter() - started
        metrics = {f"{prefix}_{name.removeprefix(f'{prefix}_')}": value for name, value in metrics.items()}
        if not self._is_evaluating:
            trainer.control = trainer.callback_handler.on_predict(trainer.args, trainer.state, trainer.control, metrics)
        return PredictionOutput(texts.predictions, texts.label_ids, metrics)

    def _translate(self, options: dict[str, Any], direction: Direction, sources: Sequence[str]) -> list[str]:
        """Not with CTranslate2, which would convert the weights anew for each evaluation."""
        args, options = self.trainer.args, {"max_length": self.trainer.args.generation_max_length} | options
        beams = options.pop("num_beams") or args.generation_num_beams or 1
        model = open_engines(self.trainer.model, engine="transformers", batch_size=args.per_device_eval_batch_size)
        poll = self.trainer.signals.poll if self.trainer.is_in_train else int
        with direction.generating(**options):
            decoder = Decoder(model, direction.target_lang, num_beams=beams, on_batch=poll)
            return [beam[0].text for beam in map_shared(decoder.translate, sources)]

    def _measure(self, pairs: Sequence[SentencePair]) -> list[dict[str, float]]:
        """Each sentence pair's outputs of `compute_loss` with its batch's loss; nothing for one that is too long."""
        trainer, args = self.trainer, self.trainer.args
        examples = {index: example for index, example in enumerate(trainer.encode(pairs)) if example}
        indices, lengths = list(examples), [max(len(ids or ()) for ids in example) for example in examples.values()]
        rows: list[dict[str, float]] = [{} for _ in pairs]
        for batch in token_batches(lengths, args.batch_tokens, args.per_device_eval_batch_size):
            inputs = trainer.collate([examples[indices[position]] for position in batch])
            loss, outputs, _ = trainer.prediction_step(trainer.model, inputs, prediction_loss_only=False)
            for name, values in {**outputs, "loss": loss.expand(len(batch))}.items():
                is_by_sentence = isinstance(values, Tensor) and values.shape == (len(batch),)
                for position, value in zip(batch, values.tolist() if is_by_sentence else (), strict=False):
                    rows[indices[position]][name] = value
            trainer.control = trainer.callback_handler.on_prediction_step(args, trainer.state, trainer.control)
        return rows
