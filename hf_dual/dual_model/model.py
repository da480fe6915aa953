"""The dual model: two directions and two frozen language models."""

import copy
import json
import os
import tempfile
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import torch
from huggingface_hub import CommitInfo
from torch import Tensor
from transformers import AutoModelForCausalLM, PreTrainedModel

from hf_dual.data.request import SentencePair
from hf_dual.dual_model.assembly import Assembly, Side, Text, own_language_models, saved_direction, shared_prefixes
from hf_dual.errors import InputError
from hf_dual.models import adapters
from hf_dual.models.backbones import draws_only_dropout
from hf_dual.models.base import BaseDualModel, Example
from hf_dual.models.batches import Batch, LogProbs, PairExample
from hf_dual.models.config import DualConfig
from hf_dual.models.direction import Direction
from hf_dual.models.dropout import with_own_masks
from hf_dual.models.fast import threads
from hf_dual.models.fast.packing import PackedStep
from hf_dual.models.loading import ModelSource, find_model, holds_model, read_config
from hf_dual.models.opening import Opener, is_spread, origins
from hf_dual.models.prompted import PromptedDirection
from hf_dual.models.scorers import LanguageModel, Scorer
from hf_dual.models.settings import TUNED_WEIGHTS, check_languages
from hf_dual.runtime.files import CONFIG_FILE
from hf_dual.storage import card, hub, layout, manifest, names, phrases
from hf_dual.storage.names import FINGERPRINTS_FILE

_HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only")
_FROM_PIPELINE = {"config", "trust_remote_code", "code_revision", "_from_pipeline"}  # which change nothing


class DualModel(PreTrainedModel, BaseDualModel[Direction, LanguageModel]):
    """A dual model: the directions P(y|x) and P(x|y), and the language models P̂(x) and P̂(y) that training needs.

    Make one with `from_model`, `from_models` or `from_pretrained`. The language models follow the model from device to
    device but are not submodules, so `train()` never switches their dropout on and no optimiser sees them.

    Args:
        config: The languages, the prefixes and the settings of decoding.
        xy: The `Direction` from the source language into the target language.
        yx: The one back.

    Example:
        >>> model = DualModel.from_pretrained("runs/en-de")
        >>> model.xy.generate(["The dog sleeps."])
    """

    config_class = DualConfig
    packed_step: PackedStep | None = None  # during a training in fixed shapes

    def __init__(self, config: DualConfig, xy: Direction, yx: Direction) -> None:
        # No `post_init`: it would initialise and tie the weights of models that are complete already.
        super().__init__(config)
        self.xy, self.yx = xy, yx
        self.lms: tuple[LanguageModel, ...] = ()
        self.config.has_language_models, self.config.shares_model = False, xy.model is yx.model
        if maps := {
            direction.name: direction.model.hf_device_map for direction in (xy, yx) if is_spread(direction.model)
        }:
            # By this `Trainer` and `pipeline` know that they must not move the dual model.
            self.hf_device_map = {f"{name}.{part}": to for name in maps for part, to in maps[name].items()}
        self.card: str | None = None  # the model card of these very weights; None gives a plain one
        self.card_figures: dict[str, bytes] = {}
        self.results: bytes | None = None  # the scores that the card shows, as results.json has them
        self.fingerprints: bytes | None = None  # of its training text, as their file has them

    @classmethod
    def from_models(
        cls,
        forward_model: ModelSource,
        backward_model: ModelSource,
        *,
        source_lang: str,
        target_lang: str,
        source_lm: ModelSource | None = None,
        target_lm: ModelSource | None = None,
        forward_prefix: str = "",
        backward_prefix: str = "",
        source_tag: str | None = None,
        target_tag: str | None = None,
        token: str | bool | None = None,
        forward_prompt: str | None = None,
        backward_prompt: str | None = None,
        no_chat_template: bool | None = None,
        peft_config: Any = None,
        extend_for: Iterable[SentencePair] | Text | None = None,
        related_lang: str | None = None,
        dtype: Any = None,
        device_map: Any = None,
    ) -> Self:
        """Assemble a dual model from existing models.

        Each model is a folder, a Hub id or a `(model, tokenizer)` tuple, and may be a LoRA adapter. No two need
        share a tokenizer.

        Args:
            forward_model: The encoder-decoder or decoder-only model from `source_lang` into `target_lang`.
            backward_model: The one back. If it is the same object, the directions share its weights.
            source_lang: The code of the language of x, such as "en".
            target_lang: The code of the language of y.
            source_lm: A causal language model for x. Without the two, a dual model trains only at λ = 0. By default a
                decoder-only direction, without its adapter, serves as both.
            target_lm: One for y.
            forward_prefix: Text that goes before each source of `forward_model`, as T5 needs.
            backward_prefix: The same for `backward_model`.
            source_tag: A multilingual model's tag for x, where it does not follow from `source_lang`.
            target_tag: The same for y.
            token: A Hub token, for private models.
            forward_prompt: What a decoder-only `forward_model` is asked, with `{source}` for the sentence.
            backward_prompt: The same for `backward_model`.
            no_chat_template: Whether it reads the prompt as it is, and not as a message in its chat template.
            peft_config: A `peft.LoraConfig`. Each direction then trains an adapter of its own, on a frozen base.
            extend_for: The `(x, y)` training pairs. The models get the characters and tags that they lack for them.
            related_lang: The language whose tag a new one starts as; by default the one that fits those pairs best.
            dtype: Of the models that are loaded here; by default fp32.
            device_map: As for transformers' `from_pretrained`.

        Returns:
            The dual model.

        Example:
            >>> DualModel.from_models("my-en-de", "my-de-en", source_lang="en", target_lang="de")
        """
        check_languages(*(languages := (source_lang, target_lang)))
        opener, tags = Opener(token, dtype or torch.float32, device_map), (source_tag, target_tag)
        opened = [opener.open(model, once=peft_config is not None) for model in (forward_model, backward_model)]
        sides = [Side("xy", languages, forward_prefix, forward_prompt, tags, not no_chat_template)]
        sides += [Side("yx", languages[::-1], backward_prefix, backward_prompt, tags[::-1], not no_chat_template)]
        text = extend_for if extend_for is None or isinstance(extend_for, Text) else Text.of(extend_for)
        assembly = Assembly(text, related_lang)
        xy, yx = assembly.finished(assembly.directions(opened, sides), peft_config)
        if any(tags) and not (xy.tags or yx.tags):
            raise InputError("Neither model has language tags. OPUS-MT's >>xxx<< tokens go in the prefixes.")
        lms = [
            LanguageModel(*opener.open(lm, AutoModelForCausalLM)) if lm else own
            for lm, own in zip((source_lm, target_lm), own_language_models((xy, yx)), strict=True)
        ]
        if lms.count(None) == 1:
            raise InputError("Give both source_lm and target_lm, or neither: the duality gap needs the two.")
        config = DualConfig(source_lang=source_lang, target_lang=target_lang)
        config.forward_prefix, config.backward_prefix = xy.prefix, yx.prefix
        config.language_tags = {direction.label: direction.tags for direction in (xy, yx) if direction.tags}
        config.prompts = {
            direction.label: direction.template for direction in (xy, yx) if isinstance(direction, PromptedDirection)
        }
        config.base_models, config.licenses, config.license_details = origins(
            [xy.base.name_or_path, yx.base.name_or_path], token
        )
        return cls(config, xy, yx)._set_lms([lm for lm in lms if lm])

    @classmethod
    def from_model(cls, model: ModelSource, *, source_lang: str, target_lang: str, **options: Any) -> Self:
        """Assemble a dual model whose directions are one model, which is held, trained and stored once.

        Args:
            model: A multilingual or a decoder-only model, as for `from_models`.
            source_lang: The code of the language of x, such as "en".
            target_lang: The code of the language of y.
            **options: As for `from_models`. T5 gets its usual prefixes, unless you give your own.

        Returns:
            The dual model.

        Example:
            >>> DualModel.from_model("my-model", source_lang="en", target_lang="de")
        """
        check_languages(*(languages := (source_lang, target_lang)))
        opener = Opener(options.get("token"), options.get("dtype") or torch.float32, options.get("device_map"))
        there, back = (opener.open(model, once=True) for _ in languages)  # an adapter's folder gives one to each
        options = shared_prefixes(there, languages, options) | {"source_lang": source_lang, "target_lang": target_lang}
        return cls.from_models(there, back, **options)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: Any) -> Self:
        """Open a saved model. One that is damaged, or has a newer format version, is refused.

        Args:
            pretrained_model_name_or_path: A folder that a run or `save_pretrained` wrote, or a Hub id.
            **kwargs: `dtype`, `device_map`, and for the Hub `revision`, `token`, `cache_dir` and `local_files_only`.

        Returns:
            The dual model, in eval mode.

        Example:
            >>> DualModel.from_pretrained("runs/en-de")
        """
        download = {name: kwargs.pop(name) for name in _HUB_OPTIONS if name in kwargs}
        dtype, device_map = kwargs.pop("dtype", None) or "auto", kwargs.pop("device_map", None)
        if unknown := kwargs.keys() - _FROM_PIPELINE:
            raise TypeError(f"DualModel.from_pretrained does not take {', '.join(sorted(unknown))}.")
        config = read_config(folder := find_model(pretrained_model_name_or_path, **download))
        opened = layout.open_models(config, folder, Opener(None, dtype, device_map, saved_here=True))
        xy, yx = (saved_direction(config, number, *opened[number]) for number in (0, 1))
        model, lms = cls(config, xy, yx), [LanguageModel(*lm) for lm in opened[2:]]
        phrases.read_lexicons_and_tables(config, model.directions, folder)
        model.card, model.card_figures = card.read_card(folder)
        model.results = _content(folder / names.RESULTS_FILE) if model.card != card.model_card(config) else None
        model.fingerprints = _content(folder / FINGERPRINTS_FILE) if config.has_fingerprints else None
        return model._set_lms(lms).eval()

    def save_pretrained(self, save_directory: str | os.PathLike[str], is_main_process: bool = True) -> None:
        """Write `config.json`, a model card and the folders of the models, all or nothing.

        Files that an earlier model did not put there stay; one whose name is needed gets the suffix `.orig`, and so
        does an edited model card. The report and the scores of another model go with that model.

        Args:
            save_directory: The folder, which is made if need be.
            is_main_process: Whether this process is the one that writes.

        Example:
            >>> model.save_pretrained("my-model")
        """
        if not is_main_process:
            return
        destination = Path(save_directory)
        is_new = self.card is None or self.card != card.read_card(destination)[0]
        replaces_another = is_new and holds_model(destination)
        with layout.saving(destination) as folder:
            self.write_parts(folder, destination)
        if replaces_another:
            _forget_run(destination, kept=self.card_figures if self.card else ())

    def write_parts(self, folder: Path, destination: Path | None = None) -> None:
        """Into a scratch `folder`. Weights that lie near its `destination` already are not written again."""
        layout.write_models(self.config, self.scorers, folder, destination)
        phrases.write_lexicons_and_tables(self.config, self.directions, folder)
        self.config.has_fingerprints = bool(self.fingerprints)
        if self.fingerprints:
            (folder / FINGERPRINTS_FILE).write_bytes(self.fingerprints)
        card.write_card(folder, self.card or card.model_card(self.config), self.card_figures if self.card else {})
        self.config.to_json_file(folder / CONFIG_FILE)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        commit_message: str | None = None,
        private: bool | None = None,
        token: str | bool | None = None,
        revision: str | None = None,
        create_pr: bool = False,
        with_phrases: bool | None = None,
    ) -> CommitInfo:
        """Upload the dual model in one commit.

        Args:
            repo_id: The repository, such as "user/model". It is made if it does not exist.
            commit_message: The commit's title.
            private: False to publish the dual model. Otherwise the repository must be private, and is made so.
            token: A Hub token that may write; by default that of `hf auth login`.
            revision: The branch, which is made if it does not exist.
            create_pr: Whether to open a pull request in place of committing to the branch.
            with_phrases: Whether to upload the phrase table, which quotes the training text. By default it goes only
                to a private repository.

        Returns:
            The commit.

        Example:
            >>> model.push_to_hub("user/model")
        """
        destination = hub.Destination(repo_id, private, token, revision, with_phrases).create()
        with tempfile.TemporaryDirectory() as folder:
            with manifest.recording(Path(folder)) as scratch:
                self.write_parts(scratch)
                if self.card and self.results:
                    (scratch / names.RESULTS_FILE).write_bytes(self.results)
            retry = "The dual model is unchanged: call push_to_hub again, or keep it with save_pretrained."
            return destination.upload(Path(folder), commit_message, retry, create_pr)

    forward_model = property(lambda self: self.xy.model, doc="The transformers model of `xy`.")
    backward_model = property(lambda self: self.yx.model, doc="The transformers model of `yx`.")
    source_lm = property(lambda self: self.lms[0].model if self.lms else None, doc="That of P̂(x), or None.")
    target_lm = property(lambda self: self.lms[1].model if self.lms else None, doc="That of P̂(y), or None.")

    @property
    def device(self) -> torch.device:
        return self.xy.device

    @property
    def scorers(self) -> tuple[Scorer, ...]:
        """P(y|x), P(x|y) and, where the dual model has them, P̂(x) and P̂(y)."""
        return self.xy, self.yx, *self.lms

    def with_language_models(self, lms: Sequence[LanguageModel]) -> Self:
        """A dual model with these very directions, and with `lms` (source, target) or, if that is empty, none."""
        model = type(self)(copy.deepcopy(self.config), self.xy, self.yx)._set_lms(lms)
        model.fingerprints = self.fingerprints
        for name in () if lms else TUNED_WEIGHTS:  # an LM term cannot just be left out
            tuned = getattr(model.config, name)
            setattr(model.config, name, {way: tuned[way] for way in tuned if not tuned[way].get("lm_weight")})
        return model

    def trainable_copy(self) -> Self:
        """With directions of its own, and the same frozen bases and language models."""
        bases = [direction.base for direction in self.directions if direction.adapter is not None]
        return adapters.sharing(bases, self.with_language_models([]), whole=True).with_language_models(self.lms)

    def detach_lms(self) -> None:
        """Before the directions train: a language model that is one of them becomes a frozen copy."""
        trained = {lm.model for lm in self.lms} & {self.xy.model, self.yx.model}
        copies = {model: copy.deepcopy(model) for model in trained}
        self._set_lms([LanguageModel(copies[lm.model], lm.tokenizer) if lm.model in copies else lm for lm in self.lms])

    def use_fast_paths(self, are_on: bool) -> Self:
        """Whether hf_dual's faster code may run the models, as it does by default."""
        for scorer in self.scorers:
            scorer.use_fast_paths(are_on)
        return self

    def encode(self, pairs: Sequence[SentencePair]) -> list[PairExample | None]:
        """Each sentence pair's token ids for all the models, or None where it is too long for one of them."""
        if self._has_one_tokenizer:
            limit, fields = min(scorer.max_length for scorer in self.scorers), 4 + len(self.lms)
            return [
                PairExample(*(x, y, y, x, x, y)[:fields]) if max(len(x), len(y)) <= limit else None
                for x, y in self.xy.encode(pairs)
            ]
        columns = [direction.encode(direction.oriented(pairs)) for direction in self.directions]
        columns += [lm.encode(texts) for lm, texts in zip(self.lms, zip(*pairs, strict=True), strict=False)]
        return [
            PairExample(*xy, *yx, *(text.target for text in texts))
            if all(scorer.fits(part) for scorer, part in zip(self.scorers, (xy, yx, *texts), strict=True))
            else None
            for xy, yx, *texts in zip(*columns, strict=True)
        ]

    @cached_property
    def _has_one_tokenizer(self) -> bool:
        """Whether all the models give a sentence the same ids."""
        if self.config.prompts or self.xy.prefix or self.yx.prefix:
            return False
        if not all(scorer.has_plain_tokenizer for scorer in self.scorers):
            return False
        probes = {tuple(scorer.token_ids(["a"], special=scorer not in self.lms)[0]) for scorer in self.scorers}
        return len(probes) == len({scorer.tokenizer.backend_tokenizer.to_str() for scorer in self.scorers}) == 1

    def collate(self, examples: Sequence[PairExample]) -> dict[str, Batch]:
        """The arguments of `forward`, for examples from `encode`."""
        batches = {
            "xy": self.xy.collate([Example(example.xy_source, example.xy_target) for example in examples]),
            "yx": self.yx.collate([Example(example.yx_source, example.yx_target) for example in examples]),
        }
        for name, lm in zip("xy", self.lms, strict=False):
            texts = [getattr(example, name) for example in examples]
            if isinstance(texts[0], float):
                batches[name] = {"log_p": torch.tensor(texts)}
            elif texts[0] is not None:
                batches[name] = lm.collate([Example([], ids) for ids in texts])
        return batches

    def forward(
        self,
        xy: Batch | None = None,
        yx: Batch | None = None,
        x: Batch | None = None,
        y: Batch | None = None,
        **wanted: bool,
    ) -> dict[str, Any]:
        """Each model's `LogProbs` of its batch, under the batch's name. Only the directions' have gradients.

        With `output_token_log_p`, `output_logits` or `output_hidden_states`, the directions give those too.
        """
        batches = {"xy": xy, "yx": yx, "x": x, "y": y}
        halves = [partial(self._run_half, direction, batches, wanted) for direction in self.directions]
        is_usual = self.xy.fast_paths and wanted.keys() <= {"output_attention", "output_distribution"}
        is_step = self.xy.training and self.yx.training and torch.is_grad_enabled()
        if self.packed_step and is_usual and is_step and (packed := self.packed_step(batches, **wanted)):
            batches |= dict.fromkeys(packed)
            return packed | halves[0]() | halves[1]()  # the language models' scores
        if not (xy and yx and all(draws_only_dropout(direction.model) for direction in self.directions)):
            return halves[0]() | halves[1]()
        # Each direction draws its dropout from a seed of its own, so it is the same if both run at once.
        seeds = torch.randint(2**31, (2,)).tolist()
        if is_usual:
            return threads.side_by_side(halves, self.directions, seeds)
        return with_own_masks(seeds[0], halves[0]) | with_own_masks(seeds[1], halves[1])

    def _run_half(self, direction: Direction, batches: dict[str, Any], wanted: dict[str, bool]) -> dict[str, Any]:
        """The part of `forward` that is a direction and the language model of its source."""
        outputs = {direction.name: direction(**batches[direction.name], **wanted)} if batches[direction.name] else {}
        name = direction.name[0]
        text = batches[name]
        if text and "log_p" in text:
            outputs[name] = LogProbs(text["log_p"], torch.full_like(text["log_p"], torch.nan))
        elif text and (lm := self.language_model(direction.source_lang)):
            with torch.no_grad():
                outputs[name] = lm(**text)
        return outputs

    def activation_checkpointing_enable(self, *args: Any, **kwargs: Any) -> None:
        for direction in self.directions:
            direction.activation_checkpointing_enable(*args, **kwargs)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`to`, `cuda` and their kin all end here."""
        for lm in self.lms:
            lm._apply(fn, recurse)
        return super()._apply(fn, recurse)

    def _set_lms(self, lms: Sequence[LanguageModel]) -> Self:
        self.lms = tuple(lms)
        for lm in lms:
            lm.is_borrowed |= lm.model in (self.xy.model, self.yx.model)
            if not lm.is_borrowed:
                lm.requires_grad_(False)
            if not (hasattr(self, "hf_device_map") or is_spread(lm.model)):
                lm.to(self.device)
            lm.eval()
        self.config.has_language_models = bool(lms)
        return self


def _forget_run(folder: Path, kept: Container[str]) -> None:
    """Once other weights are in `folder`, the old ones' scores go, and so does the word that their run has finished."""
    is_edited = manifest.foreign_files(folder, [names.REPORT_FILE])
    manifest.remove(
        folder, [names.RESULTS_FILE, *([] if is_edited else [names.REPORT_FILE, names.FIGURES_FOLDER])], kept
    )
    with suppress(OSError, ValueError, LookupError):
        if json.loads((folder / names.STATE_FILE).read_bytes())["finished"]:
            manifest.remove(folder, [names.PLAN_FILE, names.STATE_FILE])


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
