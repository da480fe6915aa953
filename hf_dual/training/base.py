"""The one training loop: `Seq2SeqTrainer` on token-budget batches of text, with a loss averaged over sentences.

Private `Trainer` methods are overridden, each with its reason, here and in checkpoints.py.
"""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PrinterCallback
from transformers.trainer import DEFAULT_PROGRESS_CALLBACK

from hf_dual.data.batching import Batcher, Example
from hf_dual.data.mixing import Rows
from hf_dual.errors import NonFiniteLossError
from hf_dual.models.scorers import evaluating
from hf_dual.processes import check_joined, map_shared, on_main_process
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.checkpoints import ResumableTrainer, checkpoints_in
from hf_dual.training.finite import FiniteWatch
from hf_dual.training.loader import BatchLoader
from hf_dual.training.reporting import ProgressReporter

logger = logging.getLogger(__name__)


class SentenceTrainer(ResumableTrainer):
    """A method subclasses this, and says how rows become batches and what each sentence's loss is."""

    # `compute_loss` divides by the sentences of the whole update, so `Trainer` must not divide again.
    loss_is_scaled_for_ga = True

    def __init__(self, model: nn.Module, args: DualTrainingArguments, **kwargs: Any) -> None:
        check_joined(args.world_size)
        if args.n_gpu > 1:
            logger.warning("Training on one GPU. To use them all, start the script with `accelerate launch`.")
            args._n_gpu = 1  # DataParallel would leave the language models on the first GPU
        args.logging_nan_inf_filter = False  # it would wait for the GPU in every step, and NaN ends a training anyway
        super().__init__(model=model, args=args, **kwargs)
        for callback in (PrinterCallback, DEFAULT_PROGRESS_CALLBACK):
            self.remove_callback(callback)
        self.add_callback(ProgressReporter())
        self._sums: dict[tuple[str, ...], Tensor] = {}  # of these terms since the last log, then of their sentences
        self._norms: dict[str, Tensor] = {}
        self._last_inputs: dict[str, Any] | None = None
        self._watch = FiniteWatch()

    # What a method defines.

    def encode(self, rows: Sequence[Any]) -> Sequence[Example | None]:
        raise NotImplementedError

    def collate(self, examples: list[Example]) -> dict[str, Any]:
        """The model's arguments: one or more named batches, each with `labels`."""
        raise NotImplementedError

    def sentence_terms(self, model: nn.Module, inputs: dict[str, Any]) -> dict[str, Tensor]:
        """One value a sentence for each quantity to log, causes before their effects, and last the `loss`."""
        raise NotImplementedError

    def clipped_parts(self) -> dict[str, nn.Module]:
        """The modules whose gradients are clipped each by itself, under the names of their logged norms."""
        return {"grad_norm": self.model}

    def count_sentences(self, inputs: dict[str, Any]) -> int:
        return len(next(iter(inputs.values()))["labels"])

    def batcher(self) -> Batcher:
        if self.train_dataset is None:
            raise ValueError("Training needs a train_dataset.")
        return self._batcher_of(self.train_dataset, self.encode)

    def _batcher_of(self, rows: Rows, encode: Callable[[Sequence[Any]], Sequence[Example | None]]) -> Batcher:
        return Batcher(
            rows,
            partial(map_shared, encode),
            # The translators' ids come first. The LMs' do not count, so batches are the same with and without LMs.
            length=lambda example: max(map(len, example[:4])),
            max_tokens=self.args.max_tokens_per_batch,
            max_rows=self.args.per_device_train_batch_size,
            seed=self.args.seed if self.args.data_seed is None else self.args.data_seed,
            reading=on_main_process,
        )

    def describe(self) -> str:
        """The method's own settings, to follow a list of the others."""
        return ""

    # Public hooks of `Trainer`.

    def get_train_dataloader(self) -> BatchLoader:
        """Not passed through `accelerate`, whose dispatch cannot split batches of varying shape."""
        args = self.args
        return BatchLoader(
            self.batcher(), self.collate, args.process_index, args.world_size, args.gradient_accumulation_steps
        )

    def get_resumed_dataloader(self, dataloader: BatchLoader, num_batches: int) -> BatchLoader:
        dataloader.already_trained = num_batches
        return dataloader

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> Any:
        """The mean loss over the sentences of the whole update, which has `num_items_in_batch` of them."""
        terms = self.sentence_terms(model, inputs)
        self._check_soon(terms, "loss")
        sentences = terms["loss"]
        if model.training:
            self._last_inputs = inputs
            totals = torch.stack([*terms.values(), torch.ones_like(sentences)]).detach().sum(dim=1)
            self._sums[tuple(terms)] = totals + self._sums.get(tuple(terms), 0)
        if num_items_in_batch is None:
            loss = sentences.mean()
        else:  # the gradients of the processes are averaged afterwards
            loss = sentences.sum() * self.args.world_size / num_items_in_batch
        return (loss, terms) if return_outputs else loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs and self._sums:
            self._check_now()
            for names, totals in self._sums.items():
                *sums, sentences = self.accelerator.reduce(totals, reduction="sum").tolist()
                logs |= {name: total / sentences for name, total in zip(names, sums, strict=True) if name != "loss"}
            logs |= {name: norm.item() for name, norm in self._norms.items()}
            self._sums = {}
        for name in ("train_samples_per_second", "total_flos"):  # `Trainer` derives both from a fixed batch size
            logs.pop(name, None)
        super().log(logs, start_time)

    # Private methods of `Trainer`.

    def _get_num_items_in_batch(self, batch_samples: list[dict[str, Any]], device: torch.device) -> Tensor:
        """Count sentences, over all accumulated batches and all processes; the stock method counts tokens."""
        sentences = sum(map(self.count_sentences, batch_samples))
        return self.accelerator.reduce(torch.full((), sentences, device=device), reduction="sum")

    def _prepare_input(self, data: Any) -> Any:
        """The stock method waits for the GPU with each tensor."""
        if isinstance(data, Tensor) and data.is_cpu and self.args.device.type == "cuda":
            return data.pin_memory().to(self.args.device, non_blocking=True)
        return super()._prepare_input(data)

    def _clip_grad_norm(self, model: nn.Module) -> Tensor:
        """Clip each part by itself; one joint norm would couple the directions even at λ = 0."""
        self.accelerator.unscale_gradients()
        limit = self.args.max_grad_norm if self.args.max_grad_norm > 0 else torch.inf
        self._norms = {
            name: nn.utils.clip_grad_norm_(part.parameters(), limit) for name, part in self.clipped_parts().items()
        }
        if self.accelerator.scaler is None:  # with fp16 an overflow is routine, and the scaler skips that step
            self._check_soon(self._norms)
        return torch.stack(list(self._norms.values())).norm()

    def _get_grad_norm(self, model: nn.Module, grad_norm: Tensor | None = None) -> Tensor:
        """Check and log the norms also when clipping is off."""
        return self._clip_grad_norm(model) if grad_norm is None else grad_norm

    # Stopping at NaN and infinity.

    def check_weights(self) -> None:
        """Stop unless the weights are finite and give the last batch a finite loss."""
        self._check_soon({f"the weight {name}": weight for name, weight in self.model.named_parameters()})
        if self._last_inputs is not None:
            with evaluating(self.model):
                self._check_soon(self.sentence_terms(self.model, self._last_inputs), "loss")
        self._check_now()

    def _check_soon(self, tensors: dict[str, Tensor], decisive: str | None = None) -> None:
        if self._watch.add(self.state.global_step, tensors, decisive):
            self._check_now()

    def _check_now(self) -> None:
        if (fault := self._watch.first_fault()) is None:
            return
        step, cause = fault
        *_, checkpoint = None, *checkpoints_in(self.args.output_dir)
        raise NonFiniteLossError(
            f"{self.args.run_name or 'Training'} stopped after {step} steps because the loss or its "
            f"gradient is not finite: {cause}. Lower the learning rate ({self.args.learning_rate:g}) or λ, or check "
            "the model that gave this value. "
            + (f"The last good checkpoint is {checkpoint}." if checkpoint else "This stage has no checkpoint yet.")
        )
