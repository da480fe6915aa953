"""The pair: two translators and two frozen language models."""

import copy
import os
import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from huggingface_hub import CommitInfo
from torch import Tensor
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    TokenizersBackend,
)

from hf_dual.data.batching import Example
from hf_dual.errors import InputError
from hf_dual.files import CONFIG_FILE, replacing
from hf_dual.models import hub, storage
from hf_dual.models.card import CARD_FILE, card_figures, model_card
from hf_dual.models.config import DualConfig, check_languages
from hf_dual.models.equations import duality_gap
from hf_dual.models.output_layer import LogProbs
from hf_dual.models.ownership import keep_foreign_files
from hf_dual.models.scorers import Batch, LanguageModel, Scorer, Translator
from hf_dual.models.side_by_side import can_run_beside, side_by_side
from hf_dual.models.storage import ModelSource, open_model
from hf_dual.models.tags import check_prefix


class LmScores(NamedTuple):
    """These may end an example, in place of the language models' tokens."""

    log_p_x: float
    log_p_y: float


class DualModel(PreTrainedModel):
    """P(y|x) and P(x|y), with the language models P̂(x) and P̂(y) that training needs and translation does not.

    Make one with `from_models` or `from_pretrained`. The language models follow the pair from device to device but
    are not submodules, so `train()` never switches their dropout on and no optimiser sees them.
    """

    config_class = DualConfig

    def __init__(self, config: DualConfig, xy: Translator, yx: Translator) -> None:
        # No `post_init`: it would initialise and tie the weights of models that are complete already.
        super().__init__(config)
        self.xy, self.yx = xy, yx
        self.lms: tuple[LanguageModel, ...] = ()
        self.config.has_language_models = False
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
        """Assemble a pair. Each model is a folder, a Hub id or `(model, tokenizer)`; no two need share a tokenizer.

        A multilingual model's tags follow from the languages, unless `source_tag` or `target_tag` names one.
        """
        check_languages(source_lang, target_lang)
        if (source_lm is None) != (target_lm is None):
            raise InputError("Give both source_lm and target_lm, or neither: the duality gap needs the two.")
        tags = source_tag or source_lang, target_tag or target_lang
        xy = Translator(*open_model(AutoModelForSeq2SeqLM, forward_model, token), forward_prefix, tags)
        yx = Translator(*open_model(AutoModelForSeq2SeqLM, backward_model, token), backward_prefix, tags[::-1])
        for way in (xy, yx):
            check_prefix(way.tokenizer, way.prefix, way.model.name_or_path or type(way.model).__name__)
        if (source_tag or target_tag) and not (xy.tags or yx.tags):
            raise InputError("Neither model has language tags. OPUS-MT's >>xxx<< tokens go in the prefixes.")
        if set(map(id, xy.parameters())) & set(map(id, yx.parameters())):
            raise InputError("The two directions share weights. Give each a model of its own (copy.deepcopy).")
        config = DualConfig(
            source_lang=source_lang,
            target_lang=target_lang,
            forward_prefix=forward_prefix,
            backward_prefix=backward_prefix,
        )
        config.language_tags = {
            name: way.tags for name, way in zip(config.directions, (xy, yx), strict=True) if way.tags
        }
        pair = cls(config, xy, yx)
        if source_lm is not None and target_lm is not None:
            pair._set_lms(
                [LanguageModel(*open_model(AutoModelForCausalLM, lm, token)) for lm in (source_lm, target_lm)]
            )
        return pair

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: Any) -> Self:
        """Open a saved pair, in eval mode. It takes `dtype`, `revision`, `token`, `cache_dir`, `local_files_only`."""
        download = {
            name: kwargs.pop(name) for name in ("revision", "token", "cache_dir", "local_files_only") if name in kwargs
        }
        dtype = kwargs.pop("dtype", None) or "auto"
        for name in ("config", "trust_remote_code", "code_revision", "_from_pipeline"):  # `pipeline` adds these
            kwargs.pop(name, None)
        if kwargs:
            raise TypeError(f"DualModel.from_pretrained does not take {', '.join(kwargs)}.")
        folder = storage.find_pair(pretrained_model_name_or_path, **download)
        config = storage.read_config(folder)
        lm_folders = config.folders[2:]

        def part(auto_class: Any, name: str) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
            if not (folder / name).is_dir():
                raise InputError(f"The pair {folder} is incomplete: its folder {name}/ is missing.")
            model = storage.load_model(auto_class, folder / name, saved_here=True, dtype=dtype)
            return model, storage.load_tokenizer(folder / name)

        def translator(name: str, prefix: str, languages: tuple[str, str]) -> Translator:
            tags = (config.language_tags or {}).get(name, languages)
            return Translator(*part(AutoModelForSeq2SeqLM, name), prefix, tags)

        pair = cls(
            config,
            translator(config.directions[0], config.forward_prefix, config.languages),
            translator(config.directions[1], config.backward_prefix, config.languages[::-1]),
        )
        if (folder / CARD_FILE).is_file():
            pair.card = (folder / CARD_FILE).read_text(encoding="utf-8", errors="replace")
            pair.card_figures = card_figures(folder)
        pair._set_lms([LanguageModel(*part(AutoModelForCausalLM, name)) for name in lm_folders])
        return pair.eval()

    def save_pretrained(self, save_directory: str | os.PathLike[str], is_main_process: bool = True) -> None:
        """Write `config.json`, a model card and a plain transformers folder for each model.

        Files that an earlier pair did not put there stay; one whose name is needed gets the suffix `.orig`.
        """
        if not is_main_process:
            return
        with replacing(Path(save_directory)) as folder:
            self.write_parts(folder)
            keep_foreign_files(Path(save_directory), folder)

    def write_parts(self, folder: Path) -> None:
        for name, scorer in zip(self.config.folders, self.scorers, strict=True):
            scorer.save_pretrained(folder / name)
        (folder / CARD_FILE).write_text(self.card or model_card(self.config), encoding="utf-8")
        for path, picture in self.card_figures.items() if self.card else ():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_bytes(picture)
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
        """Upload the pair in one commit, making the repository and the branch `revision` if they do not exist."""
        destination = hub.Destination(repo_id, private, token, revision).create()
        with tempfile.TemporaryDirectory() as folder:
            self.write_parts(Path(folder))
            retry = "The pair is unchanged: call push_to_hub again, or keep it with save_pretrained."
            return destination.upload(Path(folder), commit_message, retry, create_pr)

    @property
    def forward_model(self) -> PreTrainedModel:
        return self.xy.model

    @property
    def backward_model(self) -> PreTrainedModel:
        return self.yx.model

    @property
    def source_lm(self) -> PreTrainedModel | None:
        return self.lms[0].model if self.lms else None

    @property
    def target_lm(self) -> PreTrainedModel | None:
        return self.lms[1].model if self.lms else None

    @property
    def scorers(self) -> tuple[Scorer, ...]:
        """P(y|x), P(x|y) and, where the pair has them, P̂(x) and P̂(y)."""
        return self.xy, self.yx, *self.lms

    def translators(self, tgt_lang: str) -> tuple[Translator, Translator]:
        """The translator into `tgt_lang`, and the one back."""
        return (self.xy, self.yx) if self.config.is_forward(tgt_lang) else (self.yx, self.xy)

    def with_language_models(self, lms: Sequence[LanguageModel]) -> Self:
        """A pair with these very translators, and with `lms` (source, target) or, if that is empty, none."""
        pair = type(self)(copy.deepcopy(self.config), self.xy, self.yx)
        pair._set_lms(lms)
        if not lms:  # weights that were tuned with an LM term mean nothing without it
            tuned = pair.config.inference_weights
            pair.config.inference_weights = {way: tuned[way] for way in tuned if not tuned[way].get("lm_weight")}
        return pair

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[dict[str, float]]:
        """For each (x, y): `log_p_y_given_x`, `log_p_x_given_y` and, with LMs, `log_p_x`, `log_p_y` and `gap`.

        A value is NaN where a sentence is too long for the model in question.
        """
        there, back, *_ = _views(pairs)
        return self.with_gaps(pairs, self.xy.score(there), self.yx.score(back))

    def with_gaps(
        self, pairs: Sequence[tuple[str, str]], forward: list[float], backward: list[float]
    ) -> list[dict[str, float]]:
        """`score`, from the translators' log-probabilities."""
        columns = [forward, backward, *(lm.score(rows) for lm, rows in zip(self.lms, _views(pairs)[2:], strict=False))]
        names = ("log_p_y_given_x", "log_p_x_given_y", "log_p_x", "log_p_y")
        scores = [dict(zip(names, values, strict=False)) for values in zip(*columns, strict=True)]
        return [{**score, "gap": duality_gap(**score)} for score in scores] if self.lms else scores

    def encode(self, pairs: Sequence[tuple[str, str]]) -> list[Example | None]:
        """Each pair's token ids for all `scorers` in turn, or None where it is too long for one of them."""
        if self._shares_tokenizer:
            limit, parts = min(scorer.max_length for scorer in self.scorers), 4 + len(self.lms)
            return [
                (x, y, y, x, x, y)[:parts] if max(len(x), len(y)) <= limit else None for x, y in self.xy.encode(pairs)
            ]
        columns = [scorer.encode(rows) for scorer, rows in zip(self.scorers, _views(pairs), strict=False)]
        return [
            sum(parts, ()) if all(s.fits(part) for s, part in zip(self.scorers, parts, strict=True)) else None
            for parts in zip(*columns, strict=True)
        ]

    def collate(self, examples: Sequence[Example]) -> dict[str, Batch]:
        """The arguments of `forward` for examples from `encode`."""
        parts = {"xy": slice(0, 2), "yx": slice(2, 4), "x": slice(4, 5), "y": slice(5, 6)}
        known: dict[str, Batch] = {}
        if isinstance(examples[0][-1], LmScores):
            x, y = torch.tensor([example[-1] for example in examples]).T.contiguous()
            known = {"x": {"log_p": x}, "y": {"log_p": y}}
        return {
            name: known.get(name) or scorer.collate([example[part] for example in examples])
            for scorer, (name, part) in zip(self.scorers, parts.items(), strict=False)
        }

    def forward(
        self, xy: Batch | None = None, yx: Batch | None = None, x: Batch | None = None, y: Batch | None = None
    ) -> dict[str, LogProbs]:
        """Each model's log-probabilities of its batch, under the batch's name.

        In place of its text, a language model's batch may hold the `log_p` that is known already.
        """

        def language_model(side: int) -> Sequence[Tensor]:
            if (text := (x, y)[side]) is None:
                return ()
            if "log_p" in text:
                return text["log_p"], torch.full_like(text["log_p"], torch.nan)
            with torch.no_grad():
                return self.lms[side](**text)

        def half(side: int) -> Sequence[Tensor]:
            batch = (xy, yx)[side]
            return () if batch is None else (*self.scorers[side](**batch), *language_model(side))

        if xy and yx and can_run_beside(self.xy.model) and can_run_beside(self.yx.model):
            halves = side_by_side([partial(half, 0), partial(half, 1)], [self.xy, self.yx])
        else:
            halves = [half(0), half(1)]
        outputs = {"xy": halves[0][:2], "yx": halves[1][:2], "x": halves[0][2:], "y": halves[1][2:]}
        return {name: LogProbs(*values) for name, values in outputs.items() if values}

    def activation_checkpointing_enable(self, *args: Any, **kwargs: Any) -> None:
        for translator in (self.xy, self.yx):
            translator.activation_checkpointing_enable(*args, **kwargs)

    def _apply(self, fn: Callable[..., Any], recurse: bool = True) -> Self:
        """`to`, `cuda` and their kin all end here."""
        for lm in self.lms:
            lm._apply(fn, recurse)
        return super()._apply(fn, recurse)

    def _set_lms(self, lms: Sequence[LanguageModel]) -> None:
        self.lms = tuple(lm.eval().requires_grad_(False).to(self.device) for lm in lms)
        self.config.has_language_models = bool(lms)

    @cached_property
    def _shares_tokenizer(self) -> bool:
        """Whether a sentence has the same ids for every model, so that it needs tokenising only once."""
        if self.xy.prefix or self.yx.prefix or any(type(s.tokenizer) is not TokenizersBackend for s in self.scorers):
            return False
        probes = [scorer.encode(rows)[0] for scorer, rows in zip(self.scorers, _views([("a", "a")]), strict=False)]
        same_ids = len({tuple(ids) for example in probes for ids in example}) == 1
        return same_ids and len({scorer.tokenizer.backend_tokenizer.to_str() for scorer in self.scorers}) == 1


def _views(pairs: Sequence[tuple[str, str]]) -> tuple[Sequence[Any], ...]:
    """The rows that each of a pair's `scorers` reads."""
    return pairs, [(y, x) for x, y in pairs], [x for x, _ in pairs], [y for _, y in pairs]
