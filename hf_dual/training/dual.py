"""Dual supervised learning."""

import logging
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers import AutoModelForSeq2SeqLM, TrainerCallback
from transformers.trainer_utils import PredictionOutput

from hf_dual.data.batching import Batcher, Example, token_batches
from hf_dual.data.corpus import open_corpus
from hf_dual.data.filters import RowFilter
from hf_dual.data.loading import evaluation_pairs, training_rows
from hf_dual.data.mixing import Stream
from hf_dual.data.request import Pair, Request
from hf_dual.errors import InputError
from hf_dual.evaluation.metrics import score_translations
from hf_dual.evaluation.systems import by_direction
from hf_dual.inference.translation import translate
from hf_dual.models.equations import duality_gap
from hf_dual.models.pair import DualModel, LmScores
from hf_dual.models.scorers import evaluating
from hf_dual.models.storage import load_model, read_config
from hf_dual.processes import is_main_process, map_shared
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.lm_scores import with_lm_scores
from hf_dual.training.losses import duality_penalty, smoothed_nll
from hf_dual.training.publishing import PublishingTrainer

logger = logging.getLogger(__name__)


class DualSeq2SeqTrainer(PublishingTrainer):
    """Trains both directions of a `DualModel`; `compute_loss` is their likelihood losses plus the duality term.

    The data sets hold text, not token ids: `(x, y)` tuples, or rows with a column for each language or a
    `translation` dict, as a list or a `datasets` data set, or anything that `--train` takes. `eval_dataset` may be a
    dict of several. The only training pairs left out are those with an empty side or too long for a model.
    """

    def __init__(
        self,
        model: DualModel,
        args: DualTrainingArguments | None = None,
        *,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        callbacks: list[TrainerCallback] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
    ) -> None:
        args = args or DualTrainingArguments()
        if not isinstance(model, DualModel):
            raise InputError(f"model is a {type(model).__name__}. Join two models with DualModel.from_models first.")
        if not isinstance(args, DualTrainingArguments):
            raise InputError(f"args is a {type(args).__name__}. Use DualTrainingArguments, which adds λ.")
        request = Request(model.config.languages, token=args.hub_token)
        if train_dataset is not None:
            if (args.lambda_xy or args.lambda_yx) and not model.lms:
                raise InputError(
                    "The duality term needs two language models, and this pair has none. "
                    "Give source_lm and target_lm to DualModel.from_models, or set lambda_xy and lambda_yx to 0."
                )
            if any(weight.requires_grad and weight.element_size() < 4 for weight in model.parameters()):
                logger.info("Half-precision weights lose small updates, so the translators are converted to fp32.")
                model.xy.float()
                model.yx.float()
            if not is_main_process():
                train_dataset = []  # the main process reads for all
            elif not isinstance(train_dataset, Stream):
                corpus = open_corpus(train_dataset, request, streaming=False)
                train_dataset = training_rows(
                    corpus, RowFilter(max_words=0, max_length_ratio=0), streaming=False, quiet=True
                )
        if isinstance(eval_dataset, dict):
            eval_dataset = {name: _evaluation_pairs(request, data, "validation") for name, data in eval_dataset.items()}
        elif eval_dataset is not None:
            eval_dataset = _evaluation_pairs(request, eval_dataset, "validation")
        super().__init__(
            model,
            args,
            train_dataset=train_dataset,
            eval_dataset=eval_dataset,
            callbacks=callbacks,
            optimizers=optimizers,
        )

    def sentence_terms(self, model: nn.Module, inputs: dict[str, Any]) -> dict[str, Tensor]:
        outputs, args = model(**inputs), self.args
        log_p = {"log_p_y_given_x": outputs["xy"].log_p, "log_p_x_given_y": outputs["yx"].log_p}
        smoothing = args.label_smoothing_factor
        loss_xy, loss_yx = (
            smoothed_nll(outputs[way].log_p, outputs[way].mean_log_p, smoothing) for way in ("xy", "yx")
        )
        loss = loss_xy + loss_yx
        if "x" not in outputs:
            return {**log_p, "loss": loss}
        log_p |= {"log_p_x": outputs["x"].log_p, "log_p_y": outputs["y"].log_p}
        if args.lambda_xy or args.lambda_yx:
            loss = loss + duality_penalty(**log_p, lambda_xy=args.lambda_xy, lambda_yx=args.lambda_yx)
        gap = duality_gap(**log_p)
        return {**log_p, "gap": gap, "gap_squared": gap**2, "loss": loss}

    def real_steps(self) -> int:
        """The steps on `train_dataset`, if `max_steps` is given."""
        return self.args.max_steps

    def batcher(self) -> Batcher:
        """If pairs will come more than once, the LMs score them all beforehand. A stream's are scored in each step."""
        batcher, args = super().batcher(), self.args
        if not self.model.lms or (epoch := batcher.batches_per_epoch()) is None:
            return batcher
        batches = self.real_steps() * args.world_size * args.gradient_accumulation_steps
        if (batches / epoch if args.max_steps > 0 else args.num_train_epochs) <= 1:
            return batcher
        with self.accelerator.autocast():
            return self._batcher_of(with_lm_scores(self.model, cast(list[Pair], batcher.rows)), self._encode_scored)

    def _encode_scored(self, rows: Sequence[tuple[Pair, LmScores]]) -> list[Any]:
        examples = self.encode([pair for pair, _ in rows])
        return [ids and (*ids[:4], scores) for ids, (_, scores) in zip(examples, rows, strict=True)]

    def encode(self, rows: Sequence[tuple[str, str]]) -> list[Example | None]:
        return self.model.encode(rows)

    def collate(self, examples: list[Example]) -> dict[str, Any]:
        return self.model.collate(examples)

    def clipped_parts(self) -> dict[str, nn.Module]:
        return {"grad_norm_xy": self.model.xy, "grad_norm_yx": self.model.yx}

    def describe(self) -> str:
        return f", λ {self.args.lambda_xy:g} and {self.args.lambda_yx:g}"

    def load_weights(self, checkpoint: str) -> None:
        folder = Path(checkpoint)
        for name, translator in zip(read_config(folder).directions, (self.model.xy, self.model.yx), strict=True):
            saved = load_model(AutoModelForSeq2SeqLM, folder / name, saved_here=True)
            translator.model.load_state_dict(saved.state_dict())

    def evaluate(
        self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval", **gen_kwargs: Any
    ) -> dict[str, float]:
        """Log and return the metrics of `predict`."""
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        if data is None:
            raise InputError("Evaluation needs an eval_dataset.")
        named = {f"_{name}": part for name, part in data.items()} if isinstance(data, dict) else {"": data}
        metrics: dict[str, float] = {}
        for suffix, part in named.items():
            metrics |= self.predict(part, metric_key_prefix=metric_key_prefix + suffix, **gen_kwargs).metrics
        self.log(metrics)
        self.control: Any = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def predict(
        self,
        test_dataset: Any,
        ignore_keys: Any = None,
        metric_key_prefix: str = "test",
        num_beams: int | None = None,
        **gen_kwargs: Any,
    ) -> PredictionOutput:
        """Translate both ways without dual inference, greedily unless `num_beams` or `generation_num_beams` is set.

        `gen_kwargs` are further options of `generate`, such as `max_length` or `length_penalty`.
        `predictions` and `label_ids` hold text, under "xy" and "yx". The metrics are the loss, both likelihoods
        and the gap, as means over sentences, then `bleu_xy`, `bleu_yx`, their mean `bleu`, `chrf_xy` and `chrf_yx`.
        """
        started = time.perf_counter()
        pairs = _evaluation_pairs(Request(self.model.config.languages, token=self.args.hub_token), test_dataset, "test")
        terms = [row for row in map_shared(self._measure, pairs) if row]
        metrics = {name: sum(row[name] for row in terms) / len(terms) for name in (terms[0] if terms else ())}
        if len(terms) < len(pairs):
            metrics["too_long_to_score"] = float(len(pairs) - len(terms))
        predictions, labels = {}, {}
        for name, (lang, sources, references) in zip(("xy", "yx"), by_direction(self.model, pairs), strict=True):
            predictions[name], labels[name] = self.translate_plainly(sources, lang, num_beams, **gen_kwargs), references
            scores = score_translations(predictions[name], references, lang)
            metrics |= {f"bleu_{name}": scores.bleu, f"chrf_{name}": scores.chrf}
        metrics |= {"bleu": (metrics["bleu_xy"] + metrics["bleu_yx"]) / 2, "runtime": time.perf_counter() - started}
        return PredictionOutput(predictions, labels, {f"{metric_key_prefix}_{k}": v for k, v in metrics.items()})

    def translate_plainly(self, sources: Sequence[str], lang: str, num_beams: int | None, **options: Any) -> list[str]:
        """Not with CTranslate2, which would convert the weights anew for each evaluation."""
        beams = num_beams or self.args.generation_num_beams or 1
        plain = partial(translate, self.model, tgt_lang=lang, num_beams=beams, dual=False, engine="transformers")
        with self.model.translators(lang)[0].generating(**{"max_length": self.args.generation_max_length} | options):
            ranked = map_shared(partial(plain, batch_size=self.args.per_device_eval_batch_size), sources)
        return [hypotheses[0].text for hypotheses in ranked]

    def _measure(self, pairs: Sequence[tuple[str, str]]) -> list[dict[str, float]]:
        """Each pair's `sentence_terms` without dropout; empty for a pair that is too long for a model."""
        fitting = [(index, example) for index, example in enumerate(self.model.encode(pairs)) if example]
        rows: list[dict[str, float]] = [{} for _ in pairs]
        with evaluating(self.model):
            lengths, args = [max(map(len, ids)) for _, ids in fitting], self.args
            for batch in token_batches(lengths, args.max_tokens_per_batch, args.per_device_eval_batch_size):
                inputs = self._prepare_inputs(self.collate([fitting[position][1] for position in batch]))
                terms = self.sentence_terms(self.model, inputs)
                for position, values in zip(batch, torch.stack(list(terms.values()), dim=1).tolist(), strict=True):
                    rows[fitting[position][0]] = dict(zip(terms, values, strict=True))
        return rows


def _evaluation_pairs(request: Request, data: Any, split: str) -> list[Pair]:
    return evaluation_pairs(open_corpus(data, request, split))
