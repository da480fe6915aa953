"""`Seq2SeqTrainer` on token-budget batches of text, with a loss that is averaged over sentences.

Every override of a private `Trainer` method is at the end of this file, with its reason.
"""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import torch
from accelerate.utils import recursively_apply, send_to_device
from torch import Tensor, nn
from torch.nn.utils import clip_grad_norm_
from transformers import PrinterCallback, Seq2SeqTrainer, get_wsd_schedule
from transformers.trainer import DEFAULT_PROGRESS_CALLBACK

from hf_dual.data.batching import Batcher
from hf_dual.data.mixing import Rows
from hf_dual.dual_model.model import DualModel
from hf_dual.errors import AbandonedError, InputError, first_line
from hf_dual.runtime import workers
from hf_dual.runtime.hardware import computes_in_bf16, without_cudnn_attention
from hf_dual.runtime.memory import reuse_freed_memory
from hf_dual.runtime.processes import check_joined, map_shared, on_main_process, spare_cores
from hf_dual.training import callbacks
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.batch_size import fitted_to_device
from hf_dual.training.checkpoints import Checkpoints
from hf_dual.training.loader import BatchLoader
from hf_dual.training.muon import MuonAdamW

logger = logging.getLogger(__name__)


class SentenceTrainer(Seq2SeqTrainer):
    """The one training loop. A method subclasses it, and defines these:

    - `encode(rows)` gives an example for each row, or None for a row that is too long for a model.
    - `collate(examples)` gives the model's arguments: one or more named batches, each with `labels`.
    - `compute_loss` ends in `mean_loss`.
    - `load_weights(checkpoint)` puts the weights of that folder into the model.
    """

    encode: Callable[[Sequence[Any]], Sequence[Any]]
    collate: Callable[[list[Any]], dict[str, Any]]
    load_weights: Callable[[str], None]

    loss_is_scaled_for_ga = True  # `mean_loss` divides by the whole update's sentences, so `Trainer` must not again
    evaluates_first = False  # unlike `eval_on_start`, this lets the starting weights be the best checkpoint
    shards: callbacks.Shards | None = None  # during a training with FSDP

    def __init__(self, model: Any, args: DualTrainingArguments, **kwargs: Any) -> None:
        check_joined(args.world_size)
        args = fitted_to_device(args, model)
        model.use_fast_paths(args.fast_paths)
        if args.n_gpu > 1:
            logger.warning("Training on one GPU. To use them all, start the script with `accelerate launch`.")
            args._n_gpu = 1  # DataParallel would leave the language models on the first GPU
        if args.ddp_find_unused_parameters is None:  # or a process that drops a layer would leave the others waiting
            args.ddp_find_unused_parameters = True
        args.fsdp_plugin_args = None  # see `callbacks.Shards`
        args.logging_nan_inf_filter = False  # it would wait for the GPU in every step, and NaN ends a training anyway
        args.max_grad_norm = args.max_grad_norm if args.max_grad_norm > 0 else math.inf  # so that norms are logged
        try:
            super().__init__(model=model, args=args, **kwargs)
        except (RuntimeError, ImportError, AssertionError, ValueError) as error:  # a reporter that is not installed
            if not args.report_to:
                raise
            raise InputError(
                f"Cannot train with --report_to {' '.join(args.report_to)}: {first_line(error)}"
            ) from error
        if args.muon:
            adam = {"lr": args.learning_rate, "betas": (args.adam_beta1, args.adam_beta2), "eps": args.adam_epsilon}
            fused = args.optim == "adamw_torch_fused" and not args.is_fp16  # fp16's scaler skips no step of a fused one
            in_bf16 = computes_in_bf16(args.device) and (args.device.type == "cuda" or args.mixed_precision == "bf16")
            self.optimizer_cls_and_kwargs = MuonAdamW, adam | {"network": model, "fused": fused, "in_bf16": in_bf16}
        self.checkpoints, self.guard = Checkpoints(self), callbacks.FiniteGuard(self)
        self.signals, self.progress = callbacks.Interruption(), callbacks.ProgressReporter()
        for callback in (PrinterCallback, DEFAULT_PROGRESS_CALLBACK):
            self.remove_callback(callback)
        for callback in (callbacks.CheckpointAverage(self.model), self.progress):
            self.add_callback(callback)

    def mean_loss(self, terms: Mapping[str, Tensor], num_items_in_batch: Tensor | int | None = None) -> Tensor:
        """Average the sentences' losses over the whole update, which may span several batches and processes.

        Args:
            terms: For each name, one value for each sentence. `loss` is averaged, and the others are logged.
            num_items_in_batch: What `compute_loss` was given: the sentences of the update, or None in evaluation.

        Returns:
            This batch's share of the mean, as `compute_loss` must return it.

        Example:
            >>> trainer.mean_loss({"loss": torch.tensor([2.0, 4.0])})
        """
        terms = {name: values for name, values in terms.items() if isinstance(values, Tensor)}
        if self.is_in_train and self.model.training:
            self.progress.add(terms)
        if num_items_in_batch is None:
            return terms["loss"].mean()
        self.guard.watch(terms, decisive="loss")
        return terms["loss"].sum() * self.args.world_size / num_items_in_batch  # the processes' gradients are averaged

    def clipped_parts(self) -> dict[str, nn.Module]:
        """The modules whose gradients are clipped each by itself, under the names of their logged norms."""
        return {"grad_norm": self.model}

    def count_sentences(self, inputs: dict[str, Any]) -> int:
        return len(next(iter(inputs.values()))["labels"])

    def batcher(self) -> Batcher:
        return self.batcher_of(self.train_dataset, self.encode)

    def batcher_of(self, rows: Rows | None, encode: Callable[[Sequence[Any]], Sequence[Any]]) -> Batcher:
        """A `PairExample` has the directions' ids first. The LMs' do not count, so that they change no batch."""
        if rows is None:
            raise ValueError("Training needs a train_dataset.")
        args, seed = self.args, self.args.seed if self.args.data_seed is None else self.args.data_seed
        seed += args.data_seed_offset
        limits = args.batch_tokens, args.per_device_train_batch_size
        encoding = partial(map_shared, encode)
        batcher = Batcher(rows, encoding, lambda ids: [*map(len, ids[:4])], *limits, seed, on_main_process)
        batcher.works_ahead = args.device.type != "cpu" and args.world_size == 1  # several share that work anyway
        return batcher

    # Public hooks of `Trainer`.

    def train(self, *args: Any, **kwargs: Any) -> Any:
        """As the stock method, but SIGTERM and Ctrl-C end the current step and save a checkpoint first."""
        self.checkpoints = Checkpoints(self)
        try:
            if self.args.fast_paths:
                reuse_freed_memory(self.args.device)
            with self.signals.deferred(), workers.allowed(spare_cores(self.args.fast_paths)), without_cudnn_attention():
                return super().train(*args, **kwargs)
        finally:
            if hasattr(self.callback_handler.train_dataloader, "close"):
                self.callback_handler.train_dataloader.close()
            if self.shards:
                self.remove_callback(self.shards)
                self.shards = self.optimizer = self.callback_handler.optimizer = None
                self.model_wrapped = self.model
                self.accelerator.free_memory()

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        """With FSDP, this is where a dual model gets its sharded twin. A language model is small enough without one."""
        if not (self.args.is_sharded and self.args.world_size > 1 and isinstance(self.model, DualModel)):
            return super().create_optimizer(model)
        if self.optimizer is not None:
            raise InputError("With FSDP the trainer makes the optimiser, for the shards. Leave out `optimizers`.")
        self.add_callback(shards := callbacks.Shards(self.model, self.args.device))
        self.shards = shards
        self.model_wrapped = self.accelerator.prepare_model(shards.twin, device_placement=False, evaluation_mode=True)
        shards.adopt(optimizer := super().create_optimizer(shards.twin))
        return optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        """With a `decay_share`, the schedule is warmup-stable-decay (Hu et al. 2024)."""
        if self.args.decay_share == 1 or self.lr_scheduler is not None:
            return super().create_scheduler(num_training_steps, optimizer)
        warmup = self.args.get_warmup_steps(num_training_steps)
        decay = min(math.ceil(self.args.decay_share * num_training_steps), max(0, num_training_steps - warmup))
        self.lr_scheduler: Any = get_wsd_schedule(
            optimizer or self.optimizer, warmup, decay, num_training_steps, decay_type="linear"
        )
        self._created_lr_scheduler = True
        return self.lr_scheduler

    def get_train_dataloader(self) -> Any:
        """Not passed through `accelerate`, whose dispatch cannot split batches of varying shape."""
        return BatchLoader(self.batcher(), self.collate, self.args)

    def get_resumed_dataloader(self, dataloader: BatchLoader, num_batches: int) -> BatchLoader:
        dataloader.already_trained = num_batches
        return dataloader

    def get_batch_samples(self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device) -> Any:
        """An update's batches, and their sentences over all processes; the stock method counts tokens."""
        if self.signals.check(self.checkpoints.is_due):
            self.checkpoints.save_in_passing(self._get_output_dir(None))
        batches, is_cuda = list(islice(epoch_iterator, num_batches)), device.type == "cuda"
        if is_cuda:  # a copy from ordinary memory would wait for the GPU
            batches = recursively_apply(Tensor.pin_memory, batches)
        batches = send_to_device(batches, device, non_blocking=is_cuda)
        self.guard.last_inputs = batches[-1]
        self.progress.count(batches)
        sentences = torch.full((), sum(map(self.count_sentences, batches)), device=device)
        return batches, self.accelerator.reduce(sentences, "sum")

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            self.guard.check()
            logs |= self.progress.means(self.accelerator)
        for name in ("train_samples_per_second", "total_flos"):  # `Trainer` derives both from a fixed batch size
            logs.pop(name, None)
        super().log(logs, start_time)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model's own folders, without the pickle of the arguments that the stock method adds."""
        if self.args.should_save:
            self.model.save_pretrained(output_dir or self.args.output_dir)
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub("Model save")

    # Private methods of `Trainer`.

    def _run_epoch(self, **kwargs: Any) -> None:
        """No public hook can evaluate before the first step, or keep a finished checkpoint from taking one more."""
        model, trial, resumed = kwargs["model"], kwargs["trial"], kwargs["resume_from_checkpoint"]
        try:
            if kwargs["epoch"] == kwargs["epochs_trained"] and self.checkpoints.restore(resumed):
                self._load_rng_state(resumed)  # since the checkpoint is written again
                self.control.should_evaluate, self.control.should_save = True, bool(resumed)
                others = (kwargs[name] for name in ("epoch", "ignore_keys_for_eval", "start_time"))
                self._maybe_log_save_evaluate(self._tr_loss, None, model, trial, *others)
            self.control.should_training_stop |= self.state.global_step >= self.state.max_steps
            if not self.control.should_training_stop:
                super()._run_epoch(**kwargs)
        except AbandonedError:
            self.signals.stop(self.checkpoints.save_unless_saved(self._get_output_dir(trial)))
        if self.control.should_training_stop:
            self.checkpoints.finish(self._get_output_dir(trial))

    def _clip_grad_norm(self, model: nn.Module) -> Tensor:
        """The stock method takes one joint norm, which would couple the directions even at λ = 0."""
        self.accelerator.unscale_gradients()
        parts, limit = self.clipped_parts(), self.args.max_grad_norm
        parts = {name: self.shards.of(part) for name, part in parts.items()} if self.shards else parts
        norms = {name: clip_grad_norm_(parts[name].parameters(), limit) for name in parts}
        norms = self.progress.norms = {n: v.full_tensor() if hasattr(v, "full_tensor") else v for n, v in norms.items()}
        if self.accelerator.scaler is None:  # with fp16 an overflow is routine, and the scaler skips that step
            self.guard.watch(norms)
        return torch.stack(list(norms.values())).norm()

    def _save_checkpoint(self, model: nn.Module, trial: Any) -> None:
        """The stock method writes in place, so that a crash leaves half a checkpoint as the newest."""
        self.checkpoints.save(self._get_output_dir(trial))

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: nn.Module | None = None) -> None:
        """The stock method finds no weights in subfolders, and raises."""
        self.load_weights(resume_from_checkpoint)

    def _load_best_model(self) -> None:
        """The stock method finds no weights in subfolders, and silently keeps the last ones."""
        self.checkpoints.load_best()
