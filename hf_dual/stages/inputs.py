"""What a run is given, its text and its models, and the statistics of both that its plan follows from."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerBase, set_seed

from hf_dual.data import mixing
from hf_dual.data.mixing import Rows
from hf_dual.dual_model.assembly import Text
from hf_dual.dual_model.model import DualModel
from hf_dual.errors import InputError
from hf_dual.models.backbones import GruSize, MarianSize
from hf_dual.models.dropout import dropout_of
from hf_dual.models.gru import is_gru
from hf_dual.models.loading import find_model, load_tokenizer
from hf_dual.models.tokenizer import adopt_tokenizer, sentence_lengths, train_tokenizer
from hf_dual.plan.defaults import Defaults
from hf_dual.plan.flags import SIZE_FLAGS, ModelSettings
from hf_dual.plan.reading import Flags
from hf_dual.plan.statistics import Statistics, TextSize
from hf_dual.runtime.files import checkpoints_in
from hf_dual.runtime.processes import on_main_process
from hf_dual.stages import pretrained
from hf_dual.stages.corpora import Corpora
from hf_dual.stages.history import History
from hf_dual.stages.state import RunState
from hf_dual.stages.timing import Speed
from hf_dual.storage.names import CHECKPOINTS_FOLDER, STAGES_FOLDER, WARM_START
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.preparation import can_tie, copy_attention_obstacle

_SENTENCES_PER_TOKEN, _FEWEST_SENTENCES = 5, 100_000  # of each language, from which a vocabulary is learnt


@dataclass
class Inputs:
    settings: ModelSettings
    arguments: DualTrainingArguments  # what all stages share, such as the device and the seed
    languages: tuple[str, str]
    corpora: Corpora
    history: History  # of the model that the run starts from
    state: RunState
    started: float  # by the monotonic clock
    speed: Speed | None = None  # if planning has measured it
    _model: DualModel | None = None
    _tokenizers: dict[int | None, PreTrainedTokenizerBase] = field(default_factory=dict)  # by the size asked for

    def take_existing_model(self) -> DualModel:
        """The one that planning has opened, if it has. A second call opens another."""
        model, self._model = self._model, None
        return self._opened() if model is None else model

    def tokenizer(self, vocab_size: int | None) -> PreTrainedTokenizerBase:
        """That of the run's new models. This writes nothing."""

        def make() -> PreTrainedTokenizerBase:
            folder = self.state.folder / CHECKPOINTS_FOLDER / "tokenizer"
            if "tokenizer" in self.state.record.stages and folder.exists():
                return load_tokenizer(folder)
            if name := self.settings.tokenizer:
                return adopt_tokenizer(load_tokenizer(name, self.arguments.hub_token))
            most = max(_FEWEST_SENTENCES, _SENTENCES_PER_TOKEN * (vocab_size or 0))
            added = [text for row in self.corpora.added for text in row]
            sentences = (some_sentences(text, most) for text in (*self.corpora.texts, added))
            return train_tokenizer(chain.from_iterable(sentences), vocab_size or 0)

        if vocab_size not in self._tokenizers:
            self._tokenizers[vocab_size] = on_main_process(make)
        return self._tokenizers[vocab_size]

    def untrained_model(self, settings: ModelSettings, tokenizer: PreTrainedTokenizerBase, dropout: float) -> DualModel:
        sizes = settings.gru_sizes or [getattr(settings, name) for name in SIZE_FLAGS]
        size, (source, target) = GruSize(*sizes) if settings.arch == "gru" else MarianSize(*sizes), self.languages
        forward, backward = ((size.build(tokenizer, dropout), tokenizer) for _ in self.languages)
        return DualModel.from_models(forward, backward, source_lang=source, target_lang=target)

    def trial_model(self, settings: ModelSettings) -> DualModel:
        """One that is as fast as the run's will be, on its device."""
        if not settings.from_scratch:
            self._model = self.take_existing_model()
        model = self._model or self.untrained_model(settings, self.tokenizer(settings.vocab_size), dropout=0.1)
        return model if hasattr(model, "hf_device_map") else model.to(self.arguments.device)

    def statistics(self, flags: Flags) -> Statistics:
        corpora = self.corpora
        statistics = Statistics(
            self.languages,
            pairs=mixing.size(corpora.train) + (len(corpora.test or ()) if "test" in corpora.held_out else 0),
            text_bytes=_size(corpora.train, lambda rows: _byte_lengths(map("".join, rows))).tokens,
            monolingual_bytes=sum(_size(rows, _byte_lengths).tokens for rows in corpora.monolingual if rows),
            is_generated=not (flags.data.corpora("train") or flags.data.corpora("related")),
            has_true_validation=corpora.has_true_validation,
            processes=self.arguments.world_size,
            is_on_gpu=self.arguments.device.type == "cuda",
            is_sharded=self.arguments.is_sharded,
        )
        if not self.settings.from_scratch:
            self._model = self.take_existing_model()
            statistics = self._with_model(statistics, self._model)
        return self._with_tokens(statistics, flags, self._model)

    def _opened(self) -> DualModel:
        settings, token = self.settings, self.arguments.hub_token
        if self.state.record.former and (begun := on_main_process(self._saved_start)):
            return pretrained.reopen(settings, begun, Text.of([]))  # with the vocabulary and the prompts of its release
        text = on_main_process(lambda: pretrained.training_text(self.corpora.train, self.corpora.monolingual))
        set_seed(self.arguments.seed)  # for the adapters
        if settings.init_from:
            return pretrained.reopen(settings, initial_folder(settings, token), text)
        return pretrained.assemble(settings, self.languages, token, text)

    def _saved_start(self) -> Path | None:
        """The starting model as the run has saved it, or else a checkpoint of its warm start."""
        record, folder = self.state.record, self.state.folder
        if f"saving {WARM_START}" in record.saved and (folder / STAGES_FOLDER / WARM_START).exists():
            return folder / STAGES_FOLDER / WARM_START
        checkpoints = checkpoints_in(folder / CHECKPOINTS_FOLDER / WARM_START) if WARM_START in record.stages else []
        return next(iter(checkpoints), None)

    def _with_model(self, statistics: Statistics, model: DualModel) -> Statistics:
        history = History(lexicon=model.xy.lexicon) if self.corpora.is_remote else self.history
        is_built = bool(model.config.preset)
        return replace(
            statistics,
            origin="built" if is_built else "pretrained",
            preset=model.config.preset,
            arch="gru" if is_gru(model.forward_model) else "marian",
            width=model.forward_model.get_input_embeddings().embedding_dim if is_built else None,
            dropout=dropout_of(model.forward_model) if is_built else None,
            has_adapters=all(direction.adapter is not None for direction in model.directions),
            untrained_width=None if is_built else _untrained_width(model),
            has_lms=bool(model.lms),
            can_copy=not copy_attention_obstacle(model),
            can_tie=can_tie(model),
            has_lexicon=bool(model.xy.lexicon),
            has_phrase_table=bool(model.xy.phrases),
            is_update=is_built and on_main_process(lambda: history.is_lacked_by(self.corpora.train, model)),
        )

    def _with_tokens(self, statistics: Statistics, flags: Flags, model: DualModel | None) -> Statistics:
        corpora, tokenizer = self.corpora, None
        if not statistics.has_lms or flags.recipe.retrain_lms:
            is_built = model and model.config.preset
            tokenizer = (
                model.xy.tokenizer if model and is_built else self.tokenizer(Defaults(flags, statistics).vocab_size())
            )
            sides = [_size(text, lambda rows: sentence_lengths(tokenizer, rows)) for text in corpora.texts]
            both = _size(corpora.train, lambda rows: [max(sentence_lengths(tokenizer, row)) for row in rows])
            statistics = replace(statistics, train=both, lm_texts=tuple(sides), lm_pair_tokens=both.tokens)
        if model:
            both = _size(corpora.train, lambda rows: [max(map(len, example)) for example in model.xy.encode(rows)])
            statistics = replace(statistics, train=both)

        def lengths(side: int) -> Callable[[Sequence[str]], list[int]]:
            if model:
                return lambda rows: [len(ids) for ids in model.directions[1 - side].encode_targets(rows)]
            return lambda rows: sentence_lengths(tokenizer, rows)

        texts = [_size(rows, lengths(side)) for side, rows in enumerate(corpora.monolingual) if rows is not None]
        if not texts and (flags.main_stage == "monolingual" or flags.recipe.round_trip):
            raise InputError("The monolingual text holds nothing but validation or test sentences, which are left out.")
        return replace(statistics, monolingual=tuple(texts))


def initial_folder(settings: ModelSettings, token: str | None) -> Path:
    return find_model(str(settings.init_from), revision=settings.init_revision, token=token)


def some_sentences(text: Rows, most: int) -> Iterator[str]:
    yield from islice(mixing.shuffled(text, "tokenizer"), most)


def _untrained_width(model: DualModel) -> int | None:
    """Any training moves the gains of a model's normalisation layers away from 1."""
    gains = [gain for name, gain in model.named_parameters() if re.search(r"(?i)norm\w*\.weight$", name)]
    is_untrained = gains and all(not gain.is_meta and bool((gain == 1).all()) for gain in gains)
    return max(map(len, gains)) if is_untrained and model.xy.adapter is None else None


def _byte_lengths(texts: Iterable[str]) -> list[int]:
    return [len(text.encode()) for text in texts]


def _size(rows: Rows, lengths: Callable[[Sequence[Any]], list[int]]) -> TextSize:
    """Estimated from a sample."""
    if not (sample := mixing.sample(rows)):
        return TextSize(0, 0)
    return TextSize(mixing.size(rows), mixing.size(rows) * sum(lengths(sample)) / len(sample))
