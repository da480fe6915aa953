"""Dual supervised learning (Xia et al., ICML 2017)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo
from torch import Tensor, nn
from transformers import EvalPrediction, TrainerCallback
from transformers.trainer_utils import PredictionOutput
from transformers.utils import ModelOutput

from hf_dual.data import mixing
from hf_dual.data.batching import Batcher
from hf_dual.data.loading import trainable_rows
from hf_dual.data.request import Request, SentencePair
from hf_dual.dual_model.model import DualModel
from hf_dual.errors import InputError
from hf_dual.losses import duality_gap, smoothed_nll
from hf_dual.models.batches import LogProbs, PairExample
from hf_dual.models.dropout import set_dropout
from hf_dual.models.loading import read_config
from hf_dual.runtime.processes import on_main_process
from hf_dual.training import preparation
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.augmentations import Augmentation, all_augmentations, encode_rows, learn_lexicons
from hf_dual.training.base import SentenceTrainer
from hf_dual.training.callbacks import PlateauGuard, Publisher
from hf_dual.training.fixed_shapes import fixed_shapes
from hf_dual.training.lm_scores import batcher_with_scores
from hf_dual.training.replay import own_translations, with_replay
from hf_dual.training.terms import DIRECTIONS, LossTerm, built_in_terms, forward_pass, r_drop
from hf_dual.training.validation import Validator


@dataclass
class DualOutput(ModelOutput):
    """What `compute_loss` gives with `return_outputs=True`. Each field has one value for each sentence, in nats.

    The directions' values, and the gap, carry gradients. A model without language models has None for their values and
    for the gap. A step on monolingual text has only `log_p_reconstruction` and `loss`. `xy` and `yx` have
    what `inputs` or a further term asked of the directions, if anything.
    """

    log_p_y_given_x: Tensor | None = None
    log_p_x_given_y: Tensor | None = None
    log_p_x: Tensor | None = None
    log_p_y: Tensor | None = None
    gap: Tensor | None = None
    gap_squared: Tensor | None = None
    log_p_reconstruction: Tensor | None = None
    loss: Tensor | None = None
    xy: LogProbs | None = None
    yx: LogProbs | None = None


class DualSeq2SeqTrainer(SentenceTrainer):
    """Trains both directions of a dual model on their likelihoods and on the duality term.

    A data set holds text, not token ids: `(x, y)` tuples, or rows with a column for each language or a `translation`
    dict, as a list or a `datasets` data set, or anything that `--train` takes.

    Args:
        model: The dual model.
        args: The settings. The trainer works on a copy, `trainer.args`.
        train_dataset: The training pairs. Only those with an empty side, or too long for a model, are left out.
        eval_dataset: The validation pairs, or a dict of several sets.
        compute_metrics: A function from an `EvalPrediction` to further metrics. Its `predictions` are the translations,
            its `label_ids` the references and its `inputs` the sources, each as text under "xy" and "yx".
        callbacks: Any `TrainerCallback`s.
        optimizers: An optimiser and a scheduler, in place of those that `args` describe.
        terms: Further `LossTerm`s, which each training step on sentence pairs adds to its loss.
        augmentations: Functions from a list of `(x, y)` rows and a `random.Random` to the rows to train on, which may
            be `Noised`. They run on every pass over the corpus, after phrase-pair augmentation.
        replay: The sentence pairs that `rehearsal_share` mixes in. By default the model writes them before it trains.

    Example:
        >>> pairs = [("The dog sleeps.", "Der Hund schläft.")]
        >>> DualSeq2SeqTrainer(model, DualTrainingArguments("my-model", max_steps=2), train_dataset=pairs).train()
    """

    collapse: str | None = None  # why a guard ended the training, whose last weights then never count as the best
    may_lack_duality = False  # whether a subclass's `duality_term` may go unused, as in a control

    def __init__(
        self,
        model: DualModel,
        args: DualTrainingArguments | None = None,
        *,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        compute_metrics: Callable[[EvalPrediction], dict[str, float]] | None = None,
        callbacks: list[TrainerCallback] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
        terms: Sequence[LossTerm] = (),
        augmentations: Sequence[Augmentation] = (),
        replay: list[SentencePair] | None = None,
    ) -> None:
        if not isinstance(model, DualModel):
            raise InputError(f"model is a {type(model).__name__}. Join two models with DualModel.from_models first.")
        if not isinstance(args := args or DualTrainingArguments(), DualTrainingArguments):
            raise InputError(f"args is a {type(args).__name__}. Use DualTrainingArguments, which adds λ.")
        request = Request(model.config.languages, token=args.hub_token)
        if train_dataset is not None:
            if args.has_duality_term and not model.lms:
                raise InputError(
                    "The duality term needs two language models, and this dual model has none. "
                    "Give source_lm and target_lm to DualModel.from_models, or set lambda_xy and lambda_yx to 0."
                )
            model.detach_lms()
            preparation.keep_trained_weights_exact(model)
            train_dataset = trainable_rows(train_dataset, request)
            preparation.check_precision(model, args.is_fp16)
            on_main_process(lambda: preparation.check_characters(model, train_dataset))
            preparation.settle_ties(model, args.tie_directions)
            if args.hint_share and not model.xy.lexicon:
                learn_lexicons(model, train_dataset)
            if args.copy_attention:
                preparation.check_copy_attention(model)
            if args.dropout is not None:
                set_dropout([model.forward_model, model.backward_model], args.dropout)
            if args.rehearsal_share and replay is None:
                replay = on_main_process(lambda: own_translations(model, mixing.size(train_dataset), args.seed))
            train_dataset = (
                with_replay(train_dataset, replay, args.rehearsal_share)
                if replay and args.rehearsal_share
                else train_dataset
            )
        self.terms, self.augmentations = [*built_in_terms(args), *terms], augmentations
        if len({term.name for term in self.terms} - DualOutput.__dataclass_fields__.keys()) < len(self.terms):
            raise InputError("Give each LossTerm a name of its own, which is none of the trainer's outputs.")
        self.publisher, self.validator = Publisher(self), Validator(self, request)
        data = {
            "train_dataset": train_dataset,
            "eval_dataset": self.validator.read(eval_dataset, args.validation_sentences),
        }
        helpers = {"callbacks": [*(callbacks or ()), self.publisher], "optimizers": optimizers}
        super().__init__(model, args, **data, compute_metrics=compute_metrics, **helpers)
        if args.early_stopping_patience and args.eval_strategy == "no":
            raise InputError("early_stopping_patience needs evaluations. Set eval_strategy to steps or epoch.")
        self.add_callback(PlateauGuard())

    def train(self, *args: Any, **kwargs: Any) -> Any:
        if not self.may_lack_duality:
            check_term_is_used(type(self), self.args.has_duality_term)
        with fixed_shapes(self.model, self.args):
            return super().train(*args, **kwargs)

    def compute_loss(
        self, model: nn.Module, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """The loss of dual supervised learning, in training and in evaluation alike:

            gap     = log P̂(x) + log P(y|x) − log P̂(y) − log P(x|y)
            loss_xy = −log P(y|x) + λ_xy · gap²      moves only the x→y model
            loss_yx = −log P(x|y) + λ_yx · gap²      moves only the y→x model

        In training, each of the further `terms` is added with its weight.

        Args:
            model: The dual model, perhaps wrapped for several processes.
            inputs: A batch. Add `output_token_log_p`, `output_logits` or `output_hidden_states` to get those too.
            return_outputs: Whether to give each sentence's values too.
            num_items_in_batch: The sentences of the whole update, for `mean_loss`.

        Returns:
            The mean of loss_xy + loss_yx over the sentences; with `return_outputs`, that and a `DualOutput`.

        Example:
            >>> loss, outputs = trainer.compute_loss(model, model.collate(model.encode(pairs)), return_outputs=True)
        """
        args, terms = self.args, self.terms_of_step()
        scores = forward_pass(model, inputs, self.model, args, {need for term in terms for need in term.needs})
        log_p_y_given_x, log_p_x_given_y = scores["xy"].log_p, scores["yx"].log_p
        loss_xy = smoothed_nll(log_p_y_given_x, scores["xy"].smoothing_term, args.label_smoothing_factor)
        loss_yx = smoothed_nll(log_p_x_given_y, scores["yx"].smoothing_term, args.label_smoothing_factor)

        log_p_x = log_p_y = gap = gap_squared = None
        if "x" in scores:  # there are language models
            log_p_x, log_p_y = scores["x"].log_p, scores["y"].log_p
            gap = duality_gap(log_p_x, log_p_y_given_x, log_p_y, log_p_x_given_y)
            gap_squared = gap**2
            if args.has_duality_term:
                # Each term holds the other direction constant, so one backward pass serves both losses.
                gap_xy = duality_gap(log_p_x, log_p_y_given_x, log_p_y, log_p_x_given_y.detach())
                gap_yx = duality_gap(log_p_x, log_p_y_given_x.detach(), log_p_y, log_p_x_given_y)
                loss_xy = loss_xy + args.lambda_xy * self.duality_term(gap_xy)
                loss_yx = loss_yx + args.lambda_yx * self.duality_term(gap_yx)

        further = {term.name: term.values(scores, inputs) for term in terms}
        loss = loss_xy + loss_yx + sum(term.weight * further[term.name] for term in terms)

        details: Any = {way: scores[way] for way in DIRECTIONS if any(detail is not None for detail in scores[way][2:])}
        outputs = DualOutput(log_p_y_given_x, log_p_x_given_y, log_p_x, log_p_y, gap, gap_squared, loss=loss, **details)
        mean = self.mean_loss(further | dict(outputs), num_items_in_batch)
        return (mean, outputs) if return_outputs else mean

    def duality_term(self, gap: Tensor) -> Tensor:
        """What λ multiplies. Override it to penalise the gap in another way.

        Args:
            gap: Each sentence's duality gap, in nats.

        Returns:
            Each sentence's penalty: the square of its gap.

        Example:
            >>> trainer.duality_term(torch.tensor([-3.0]))
        """
        return gap**2

    def terms_of_step(self) -> list[LossTerm]:
        has_r_drop = self.args.has_r_drop_in(self.state.global_step)
        return [term for term in self.terms if self.model.training and (has_r_drop or term.function is not r_drop)]

    def encode(self, rows: Sequence[SentencePair]) -> list[PairExample | None]:
        return self.model.encode(rows)

    def collate(self, examples: list[PairExample]) -> dict[str, Any]:
        return self.model.collate(examples)

    def batcher(self) -> Batcher:
        """With augmentation most rows come only once, so the language models score them only if the loss needs it."""
        args = self.args
        if not (augmentations := all_augmentations(self.model, self.train_dataset, args, self.augmentations)):
            return batcher_with_scores(self) if args.fast_paths else super().batcher()
        needs_lms = args.has_duality_term or len(self.terms) > len(built_in_terms(args))
        encode = self.encode if needs_lms else self.model.with_language_models([]).encode
        batcher = self.batcher_of(self.train_dataset, partial(encode_rows, encode))
        batcher.augmentations = augmentations
        return batcher

    def real_steps(self) -> int:
        """The steps on `train_dataset`, if `max_steps` is given."""
        return self.args.max_steps

    def clipped_parts(self) -> dict[str, nn.Module]:
        each = {f"grad_norm_{direction.name}": direction for direction in self.model.directions}
        return super().clipped_parts() if self.model.config.shares_model or self.args.tie_directions else each

    def load_weights(self, checkpoint: str) -> None:
        config = read_config(folder := Path(checkpoint))
        for name, direction in zip(config.directions, self.model.directions, strict=True):
            if name in config.adapters or name not in config.bases:  # else it is the other direction's model
                direction.load_weights(folder / name)

    def evaluate(
        self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval", **gen_kwargs: Any
    ) -> dict[str, float]:
        """Measure and log what `predict` does.

        Args:
            eval_dataset: The pairs, or a dict of several sets; by default the trainer's own.
            ignore_keys: Unused.
            metric_key_prefix: What the metrics' names start with.
            **gen_kwargs: As for `predict`.

        Returns:
            The metrics.

        Example:
            >>> trainer.evaluate(pairs, num_beams=4)["eval_bleu"]
        """
        metrics = self.validator.evaluate(eval_dataset, metric_key_prefix, gen_kwargs)
        self.log(metrics)
        self.control: Any = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        best = f"eval_{(self.args.metric_for_best_model or '').removeprefix('eval_')}"
        if not (self.is_in_train and self.args.metric_for_best_model):
            return metrics
        # Any evaluation may turn out the best, so it is saved even between two saving steps. Of equals the later wins.
        self.control.should_save |= self.args.load_best_model_at_end
        if metrics.get(best) == self.state.best_metric and not self.collapse:
            self.state.best_metric = None
        return metrics | {best: math.nan} if self.collapse else metrics

    def predict(
        self,
        test_dataset: Any,
        ignore_keys: Any = None,
        metric_key_prefix: str = "test",
        num_beams: int | None = None,
        **gen_kwargs: Any,
    ) -> PredictionOutput:
        """Score the pairs with `compute_loss`, and translate them both ways without dual inference.

        Args:
            test_dataset: The pairs.
            ignore_keys: Unused.
            metric_key_prefix: What the metrics' names start with.
            num_beams: The beam size; by default `generation_num_beams`, or else greedy search.
            **gen_kwargs: Further options of `generate`, such as `max_length` or `length_penalty`.

        Returns:
            The translations as `predictions` and the references as `label_ids`, each under "xy" and "yx". The
            `metrics` are the means of the outputs of `compute_loss`, then `bleu_xy`, `bleu_yx`, their mean `bleu`,
            `chrf_xy`, `chrf_yx`, and those of `compute_metrics`.

        Example:
            >>> trainer.predict(pairs).predictions["xy"]
        """
        return self.validator.predict(test_dataset, metric_key_prefix, {"num_beams": num_beams} | gen_kwargs)

    def prediction_step(self, model: nn.Module, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """One batch of an evaluation: its mean loss, the outputs of `compute_loss`, and no labels."""
        result = self.compute_loss(model, self._prepare_inputs(inputs), return_outputs=True)
        return (*result, None) if isinstance(result, tuple) else (result, {}, None)

    def init_hf_repo(self, token: str | None = None, private: bool | None = None) -> None:
        self.publisher.create(token=token, private=private)

    def push_to_hub(
        self,
        commit_message: str | None = "End of training",
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
    ) -> CommitInfo | None:
        """Save the model in `output_dir` and upload it, as `DualModel.push_to_hub` does. Only the main process acts."""
        if not self.is_world_process_zero():
            return None
        self.save_model(_internal_call=True)
        return self.publisher.push(None, commit_message, token=token, revision=revision, private=private)


def check_term_is_used(trainer_class: type, has_lambda: bool) -> None:
    if overrides(trainer_class, "duality_term") and not (has_lambda or overrides(trainer_class, "compute_loss")):
        raise InputError(
            f"{trainer_class.__name__}.duality_term would never be called, since lambda_xy and lambda_yx are 0. "
            "Give them values, as in lambda_xy=0.01, or give a recipe --paper_form."
        )


def overrides(trainer_class: type, method: str) -> bool:
    """Whether that method of a trainer is somebody's own."""
    return hasattr(trainer_class, method) and not getattr(trainer_class, method).__module__.startswith("hf_dual.")
