"""The pair: two directions and two frozen language models."""

import copy
import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from huggingface_hub import CommitInfo
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, PreTrainedModel

from hf_dual.data.request import Pair
from hf_dual.errors import InputError
from hf_dual.files import CONFIG_FILE, replacing
from hf_dual.losses import duality_gap
from hf_dual.models.backbones import draws_only_dropout
from hf_dual.models.config import DualConfig, check_languages
from hf_dual.models.direction import Direction
from hf_dual.models.dropout import with_own_masks
from hf_dual.models.saving import card, hub, links, ownership
from hf_dual.models.scorers import Batch, Example, LanguageModel, LogProbs, Scorer
from hf_dual.models.storage import ModelSource, find_pair, open_model, open_part, read_config
from hf_dual.models.tags import check_prefix
from hf_dual.speed import fast_path

_HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only")
_TERMS = ("log_p_y_given_x", "log_p_x_given_y", "log_p_x", "log_p_y")


class PairExample(NamedTuple):
    """A sentence pair's token ids for each model. For a language model there may be its score instead, or nothing."""

    xy_source: list[int]
    xy_target: list[int]
    yx_source: list[int]
    yx_target: list[int]
    x: list[int] | float | None = None
    y: list[int] | float | None = None


class DualModel(PreTrainedModel):
    """A pair: the directions P(y|x) and P(x|y), and the language models P̂(x) and P̂(y) that training needs.

    Make one with `from_models` or `from_pretrained`. The language models follow the pair from device to device but
    are not submodules, so `train()` never switches their dropout on and no optimiser sees them.

    Args:
        config: The languages, the prefixes and the settings of decoding.
        xy: The `Direction` from the source language into the target language.
        yx: The one back.

    Example:
        >>> pair = DualModel.from_pretrained("runs/en-de")
        >>> pair.xy.generate(["The dog sleeps."])
    """

    config_class = DualConfig

    def __init__(self, config: DualConfig, xy: Direction, yx: Direction) -> None:
        # No `post_init`: it would initialise and tie the weights of models that are complete already.
        super().__init__(config)
        self.xy, self.yx = xy, yx
        self.lms: tuple[LanguageModel, ...] = ()
        self.config.has_language_models, self.config.shares_model = False, xy.model is yx.model
        self.card: str | None = None  # the model card of these very weights; None gives a plain one
        self.card_figures: dict[str, bytes] = {}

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
    ) -> Self:
        """Assemble a pair from existing models.

        Each model is a folder, a Hub id or a `(model, tokenizer)` tuple, and no two need share a tokenizer.

        Args:
            forward_model: The seq2seq model from `source_lang` into `target_lang`.
            backward_model: The one back. If it is the same object, the directions share its weights.
            source_lang: The code of the language of x, such as "en".
            target_lang: The code of the language of y.
            source_lm: A causal language model for x. Without the two, a pair trains only at λ = 0.
            target_lm: One for y.
            forward_prefix: Text that goes before each source of `forward_model`, as T5 needs.
            backward_prefix: The same for `backward_model`.
            source_tag: A multilingual model's tag for x, where it does not follow from `source_lang`.
            target_tag: The same for y.
            token: A Hub token, for private models.

        Returns:
            The pair.

        Example:
            >>> DualModel.from_models("my-en-de", "my-de-en", source_lang="en", target_lang="de")
        """
        check_languages(*(languages := (source_lang, target_lang)))
        if (source_lm is None) != (target_lm is None):
            raise InputError("Give both source_lm and target_lm, or neither: the duality gap needs the two.")
        tags = source_tag or source_lang, target_tag or target_lang
        there, back = (open_model(AutoModelForSeq2SeqLM, model, token) for model in (forward_model, backward_model))
        xy = Direction(*there, forward_prefix, languages, tags)
        yx = Direction(*back, backward_prefix, languages[::-1], tags[::-1], "yx")
        for direction in (xy, yx):
            check_prefix(direction.tokenizer, direction.prefix, direction.model_name)
        if (source_tag or target_tag) and not (xy.tags or yx.tags):
            raise InputError("Neither model has language tags. OPUS-MT's >>xxx<< tokens go in the prefixes.")
        if xy.model is not yx.model and set(map(id, xy.parameters())) & set(map(id, yx.parameters())):
            raise InputError("The two models share some weights. Give one model twice, or two apart (copy.deepcopy).")
        config = DualConfig(source_lang=source_lang, target_lang=target_lang)
        config.forward_prefix, config.backward_prefix = forward_prefix, backward_prefix
        config.language_tags = {direction.label: direction.tags for direction in (xy, yx) if direction.tags}
        lms = [LanguageModel(*open_model(AutoModelForCausalLM, lm, token)) for lm in (source_lm, target_lm) if lm]
        return cls(config, xy, yx)._set_lms(lms)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: Any) -> Self:
        """Open a saved pair. One that is damaged, or has a newer format version, is refused.

        Args:
            pretrained_model_name_or_path: A folder that a run or `save_pretrained` wrote, or a Hub id.
            **kwargs: `dtype`, and for the Hub `revision`, `token`, `cache_dir` and `local_files_only`.

        Returns:
            The pair, in eval mode.

        Example:
            >>> DualModel.from_pretrained("runs/en-de")
        """
        download = {name: kwargs.pop(name) for name in _HUB_OPTIONS if name in kwargs}
        # `pipeline` adds all but the first.
        if unknown := kwargs.keys() - {"dtype", "config", "trust_remote_code", "code_revision", "_from_pipeline"}:
            raise TypeError(f"DualModel.from_pretrained does not take {', '.join(sorted(unknown))}.")
        config = read_config(folder := find_pair(pretrained_model_name_or_path, **download))
        part, tags = partial(open_part, folder, dtype=kwargs.get("dtype") or "auto"), config.language_tags or {}
        there, back, languages = *config.directions, config.languages
        xy = Direction(*part(AutoModelForSeq2SeqLM, there), config.forward_prefix, languages, tags.get(there, ()))
        opened = part(AutoModelForSeq2SeqLM, back, model=xy.model if config.shares_model else None)
        lms = [LanguageModel(*part(AutoModelForCausalLM, name)) for name in config.folders[2:]]
        pair = cls(config, xy, Direction(*opened, config.backward_prefix, languages[::-1], tags.get(back, ()), "yx"))
        pair.card, pair.card_figures = card.read_card(folder)
        return pair._set_lms(lms).eval()

    def save_pretrained(self, save_directory: str | os.PathLike[str], is_main_process: bool = True) -> None:
        """Write `config.json`, a model card and a plain transformers folder for each model, all or nothing.

        Files that an earlier pair did not put there stay; one whose name is needed gets the suffix `.orig`.

        Args:
            save_directory: The folder, which is made if need be.
            is_main_process: Whether this process is the one that writes.

        Example:
            >>> pair.save_pretrained("my-pair")
        """
        if is_main_process:
            with replacing(Path(save_directory)) as folder:
                self.write_parts(folder, Path(save_directory))
                ownership.keep_foreign_files(Path(save_directory), folder)

    def write_parts(self, folder: Path, destination: Path | None = None) -> None:
        """Into a scratch `folder`. Weights that lie near its `destination` already are not written again."""
        for name, scorer in zip(self.config.folders, self.scorers, strict=True):
            twins = [folder / self.xy.label] * (scorer is self.yx and self.config.shares_model)
            near = links.folders_near(destination, name) if destination and scorer in self.lms else []
            links.save_linked(scorer, folder / name, twins + near)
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
    ) -> CommitInfo:
        """Upload the pair in one commit.

        Args:
            repo_id: The repository, such as "user/pair". It is made if it does not exist.
            commit_message: The commit's title.
            private: Whether the repository must be private.
            token: A Hub token that may write; by default that of `hf auth login`.
            revision: The branch, which is made if it does not exist.
            create_pr: Whether to open a pull request in place of committing to the branch.

        Returns:
            The commit.

        Example:
            >>> pair.push_to_hub("user/pair", private=True)
        """
        destination = hub.Destination(repo_id, private, token, revision).create()
        with tempfile.TemporaryDirectory() as folder:
            self.write_parts(Path(folder))
            retry = "The pair is unchanged: call push_to_hub again, or keep it with save_pretrained."
            return destination.upload(Path(folder), commit_message, retry, create_pr)

    forward_model = property(lambda self: self.xy.model, doc="The transformers model of `xy`.")
    backward_model = property(lambda self: self.yx.model, doc="The transformers model of `yx`.")
    source_lm = property(lambda self: self.lms[0].model if self.lms else None, doc="That of P̂(x), or None.")
    target_lm = property(lambda self: self.lms[1].model if self.lms else None, doc="That of P̂(y), or None.")

    @property
    def directions(self) -> tuple[Direction, Direction]:
        return self.xy, self.yx

    @property
    def scorers(self) -> tuple[Scorer, ...]:
        """P(y|x), P(x|y) and, where the pair has them, P̂(x) and P̂(y)."""
        return self.xy, self.yx, *self.lms

    def translators(self, tgt_lang: str) -> tuple[Direction, Direction]:
        """The direction into `tgt_lang`, and the one back."""
        return (self.xy, self.yx) if self.config.direction(tgt_lang) == self.xy.label else (self.yx, self.xy)

    def language_model(self, lang: str) -> LanguageModel | None:
        return dict(zip(self.config.languages, self.lms, strict=False)).get(lang)

    def with_language_models(self, lms: Sequence[LanguageModel]) -> Self:
        """A pair with these very directions, and with `lms` (source, target) or, if that is empty, none."""
        pair = type(self)(copy.deepcopy(self.config), self.xy, self.yx)._set_lms(lms)
        if not lms:  # weights that were tuned with an LM term mean nothing without it
            tuned = pair.config.inference_weights
            pair.config.inference_weights = {way: tuned[way] for way in tuned if not tuned[way].get("lm_weight")}
        return pair

    def trainable_copy(self) -> Self:
        """With directions of its own, and the same frozen language models."""
        return copy.deepcopy(self.with_language_models([])).with_language_models(self.lms)

    def score(self, pairs: Sequence[Pair]) -> list[dict[str, float]]:
        """Score sentence pairs with all the models.

        Args:
            pairs: `(x, y)` tuples.

        Returns:
            For each, `log_p_y_given_x`, `log_p_x_given_y` and, if the pair has language models, `log_p_x`, `log_p_y`
            and `gap`. A value is NaN where a sentence is too long for the model in question.

        Example:
            >>> pair.score([("The dog sleeps.", "Der Hund schläft.")])[0]["gap"]
        """
        return self.with_gaps(pairs, *(direction.score(direction.oriented(pairs)) for direction in self.directions))

    def with_gaps(self, pairs: Sequence[Pair], xy: list[float], yx: list[float]) -> list[dict[str, float]]:
        """`score`, from the directions' log-probabilities."""
        columns = [xy, yx, *(lm.score(texts) for lm, texts in zip(self.lms, zip(*pairs, strict=True), strict=False))]
        scores = [dict(zip(_TERMS, values, strict=False)) for values in zip(*columns, strict=True)]
        return [{**score, "gap": duality_gap(**score)} for score in scores] if self.lms else scores

    @fast_path("tokenizing")
    def encode(self, pairs: Sequence[Pair]) -> list[PairExample | None]:
        """Each pair's token ids for all the models, or None where it is too long for one of them."""
        columns = [direction.encode(direction.oriented(pairs)) for direction in self.directions]
        columns += [lm.encode(texts) for lm, texts in zip(self.lms, zip(*pairs, strict=True), strict=False)]
        return [
            PairExample(*xy, *yx, *(text.target for text in texts))
            if all(scorer.fits(part) for scorer, part in zip(self.scorers, (xy, yx, *texts), strict=True))
            else None
            for xy, yx, *texts in zip(*columns, strict=True)
        ]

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
        self, xy: Batch | None = None, yx: Batch | None = None, x: Batch | None = None, y: Batch | None = None
    ) -> dict[str, LogProbs]:
        """Each model's log-probabilities of its batch, under the batch's name. Only the directions' have gradients."""
        batches = {"xy": xy, "yx": yx, "x": x, "y": y}
        if xy and yx and all(draws_only_dropout(direction.model) for direction in self.directions):
            return self.run_halves(batches, seeds=torch.randint(2**31, (2,)).tolist())
        return self.run_half(self.xy, batches) | self.run_half(self.yx, batches)

    @fast_path("threads")
    def run_halves(self, batches: dict[str, Any], seeds: list[int]) -> dict[str, LogProbs]:
        """Each direction draws its dropout from a seed of its own, so it is the same if both run at once."""
        first = with_own_masks(seeds[0], partial(self.run_half, self.xy, batches))
        return first | with_own_masks(seeds[1], partial(self.run_half, self.yx, batches))

    def run_half(self, direction: Direction, batches: dict[str, Any]) -> dict[str, LogProbs]:
        """The part of `forward` that is a direction and the language model of its source."""
        outputs = {direction.name: direction(**batches[direction.name])} if batches[direction.name] else {}
        if (text := batches[name := direction.name[0]]) and "log_p" in text:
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
        self.lms = tuple(lm.eval().requires_grad_(False).to(self.device) for lm in lms)
        self.config.has_language_models = bool(lms)
        return self
