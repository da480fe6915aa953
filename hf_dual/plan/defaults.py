"""Every default of a run, from the statistics of its corpus and its models.

A stage begins as the settings that were given for it. Each line here fills in one that was not, and may use those
above it, so a default always follows from the values that really apply.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, astuple, replace
from typing import Any

from hf_dual.errors import InputError
from hf_dual.plan import presets
from hf_dual.plan.flags import SIZE_FLAGS, ModelSettings, RecipeSettings
from hf_dual.plan.merging import CONTROL_LACKS, CONTROLS, turned_off
from hf_dual.plan.reading import Flags, Settings
from hf_dual.plan.scaling import BYTES_PER_TOKEN, Scale, along, useful_width
from hf_dual.plan.statistics import Statistics, TextSize
from hf_dual.training.settings import SemiSettings, TrainingSettings, method_defaults
from hf_dual.training.validation import RECONSTRUCTION

_TINY = presets.PRESETS["tiny"]
_LM_BATCH = 2000  # tokens at the tiny width. A language model's training is short, so it needs many small steps
_LM_SHARE = 0.05  # of the directions' tokens, which a language model may always have
_MONOLINGUAL_WORTH = 0.5  # of a token, beside one of the parallel corpus, to the size of a model


def choose_method(flags: Flags, statistics: Statistics) -> presets.Method:
    if flags.recipe.paper_form or statistics.is_generated:
        return presets.PAPER
    if statistics.origin == "pretrained":
        return presets.FINE_TUNING
    method = method_from_scratch(statistics.train.tokens)
    if statistics.is_update and not statistics.has_lexicon:
        # A lexicon of the new sentences alone would take most words for rare ones.
        return replace(
            method,
            phrase_share=0.0,
            chain_share=0.0,
            hint_share=0.0,
            copy_attention=0.0,
            has_phrase_table=statistics.has_phrase_table,
        )
    return method


def method_from_scratch(tokens: float) -> presets.Method:
    """For a corpus of so many tokens. The phrase table stays, since its cost is bounded and tuning weighs it."""
    full = presets.FROM_SCRATCH
    phrases, lexicon = along(tokens, presets.PHRASE_FADE), along(tokens, presets.LEXICON_FADE)
    return replace(
        full,
        phrase_share=round(phrases * full.phrase_share, 2),
        hint_share=round(lexicon * full.hint_share, 2),
        copy_attention=round(lexicon * full.copy_attention, 3),
        validation_sentences=round(along(tokens, {1e6: full.validation_sentences or 0, 1e8: 3000})),
    )


class Defaults:
    """`given` has what the user has said of each stage. Those that it lacks get nothing but defaults."""

    def __init__(self, flags: Flags, statistics: Statistics, given: Mapping[str, Settings] | None = None) -> None:
        self.flags, self.statistics, self.given = flags, statistics, given or {}
        self.method, self.budget = choose_method(flags, statistics), flags.recipe.budget or 1
        self.preset_name = flags.model.preset or statistics.preset or "auto"
        self.arch = statistics.arch or flags.model.arch or presets.PRESETS.get(self.preset_name, _TINY).default_arch
        alone = max((text.tokens for text in statistics.monolingual), default=0)
        self.preset, self.length = self._sized(max(1, statistics.train.tokens), alone)

    def _sized(self, tokens: float, alone: float) -> tuple[presets.Preset, float]:
        """The preset and the factor of the usual epochs, for so many tokens in pairs and `alone`."""
        if self.preset_name != "auto":
            return presets.PRESETS[self.preset_name], self.budget
        usual = tokens * self.method.usual_epochs(self.arch, tokens, _TINY.min_epochs)
        usual += alone and alone * presets.monolingual_epochs(alone)
        is_new = self.statistics.origin == "new" and not self.statistics.is_generated
        scale = Scale(tokens + _MONOLINGUAL_WORTH * alone, usual, self.budget, self.statistics.is_on_gpu and is_new)
        preset = scale.preset
        if width := self.flags.model.d_model or self.statistics.width:  # whose learning rates then apply
            own = presets.preset_of_width(width)
            preset = replace(
                preset, marian_learning_rate=own.marian_learning_rate, gru_learning_rate=own.gru_learning_rate
            )
        return preset, scale.length if is_new else self.budget

    def recipe(self) -> RecipeSettings:
        recipe = self.flags.recipe
        is_usual = self.method.has_round_trip or recipe.round_trip_steps is not None
        is_wanted = is_usual if recipe.round_trip is None else recipe.round_trip
        has_round_trip = self.flags.main_stage == "monolingual" or bool(is_wanted and self.statistics.monolingual)
        has_table = self.method.has_phrase_table if recipe.phrase_table is None else recipe.phrase_table
        steps = recipe.round_trip_steps if has_round_trip else None
        return replace(recipe, round_trip=has_round_trip, round_trip_steps=steps, phrase_table=has_table)

    def vocab_size(self) -> int:
        """Of a new tokenizer. It needs none of the statistics that count tokens."""
        text, alone = self.statistics.text_bytes, self.statistics.monolingual_bytes
        preset, _ = self._sized(max(1, text) / BYTES_PER_TOKEN, alone / BYTES_PER_TOKEN)
        usual = preset.vocab_size(text + alone, self.statistics.languages)
        least = self.method.min_vocab_size * along((text + alone) / BYTES_PER_TOKEN, presets.VOCABULARY_RISE)
        given = self.flags.model.vocab_size
        return max(usual, int(round(least, -2))) if given is None else given

    def model(self) -> ModelSettings:
        given, usual = self.flags.model, dict[str, Any](preset=self.preset_name)
        if given.from_scratch:
            usual["arch"] = self.arch
            if not given.tokenizer:
                usual["vocab_size"] = self.vocab_size()
            if self.arch == "marian":
                usual |= asdict(self.preset.marian) | {"prime_weights": self.method.primes_marians}
            elif sizes := [name for name in SIZE_FLAGS if getattr(given, name)]:
                raise InputError(f"--{sizes[0]} describes a Marian. A GRU has --gru_sizes.")
            else:
                usual["gru_sizes"] = list(astuple(self.preset.gru))
        model = replace(given, **{name: value for name, value in usual.items() if getattr(given, name) is None})
        if (model.d_model or 0) % (model.attention_heads or 1):
            raise InputError(f"--d_model {model.d_model} is no multiple of --attention_heads {model.attention_heads}.")
        return model

    def stage(self, name: str) -> Settings:
        stage = dict(self.given.get(name, {}))
        if name in CONTROLS:
            usual = self.stage(CONTROLS[name]) | turned_off(name, CONTROL_LACKS)
            stage = usual | {"dropout": self._first_dropout()} | stage  # since it sees nothing but the real text
            self._length(stage, self.statistics.train, epochs=0)
        elif name.startswith("lm-"):
            self._language_model(stage, self.statistics.lm_texts[self.statistics.languages.index(name[3:])])
        else:
            {"warm_start": self._warm_start, "dual": self._dual, "monolingual": self._monolingual}[name](stage)
        return {"adam_beta2": 0.98, "weight_decay": 0.1} | stage

    def needs_language_models(self, name: str) -> bool:
        """Whether the loss of that stage has them in it."""
        stage = self.stage(name)
        return bool(stage.get("lambda_xy") or stage.get("lambda_yx") or stage.get("method") == "game")

    def _language_model(self, stage: Settings, text: TextSize) -> None:
        is_generated, has_own_length = self.statistics.is_generated, stage.keys() & {"max_steps", "num_train_epochs"}
        _fill(stage, **asdict(self.preset.lm), learning_rate=self.preset.lm_learning_rate)
        _fill(stage, dropout=0.1 if is_generated else presets.dropout("gpt2", self.statistics.lm_pair_tokens))
        _warm_up(stage, 0.2)
        epochs = presets.GENERATED_LM_EPOCHS if is_generated else presets.lm_epochs(text.tokens)
        self._length(stage, text, self.budget * epochs, most_tokens=_LM_BATCH * self.preset.lm.width / _TINY.lm.width)
        stages = [self.flags.main_stage, *["monolingual"] * bool(self.recipe().round_trip)]
        are_in_a_loss = any(map(self.needs_language_models, stages))
        _fill(stage, vocabulary_share=1.0 if are_in_a_loss else self.method.vocabulary_share)
        if not (has_own_length or are_in_a_loss):
            most = min(self.budget, presets.MOST_LM_BUDGET) * self.method.most_lm_steps
            most = max(most, _LM_SHARE * self._epochs() * self.statistics.train.tokens / stage["tokens_per_update"])
            stage["max_steps"] = math.ceil(min(stage["max_steps"], most))

    def _warm_start(self, stage: Settings) -> None:
        """Pretrained and saved models get none."""
        self._directions(stage, rate_share=1, warmup_share=0.2)
        share = 1 - self.method.dual_share if self.statistics.origin == "new" else 0
        self._length(stage, self.statistics.train, share * self._epochs())
        _fill(stage, dropout=self._dropout(stage, None))

    def _dual(self, stage: Settings) -> None:
        method, statistics, is_update = self.method, self.statistics, self.statistics.is_update
        _fill(stage, lambda_xy=method.lambda_xy, lambda_yx=method.lambda_yx, data_seed_offset=1)
        # The few new sentences of an update have few phrases to exchange.
        phrases = 0.0 if is_update else along(self._epochs(), presets.PHRASE_RISE)
        _fill(stage, phrase_share=round(phrases * method.phrase_share, 2), chain_share=method.chain_share)
        can_copy = statistics.can_copy and self.arch == "marian"
        _fill(stage, hint_share=method.hint_share, copy_attention=method.copy_attention if can_copy else 0.0)
        replay_share = presets.REPLAY_SHARE if is_update and statistics.has_lms else 0.0
        _fill(stage, rehearsal_share=replay_share)
        rate_share = method.dual_rate_share * (presets.UPDATE_RATE_SHARE if is_update else 1)
        self._directions(stage, rate_share, method.dual_warmup)

        epochs = (1 if statistics.untrained_width else method.dual_share) * self._epochs()
        if is_update:
            epochs = self.budget * presets.UPDATE_EPOCHS / (1 - replay_share)
        elif self.recipe().round_trip and self.recipe().phrase_table:  # so the round trip needs no strong start
            epochs /= 1 + along(statistics.train.tokens, presets.LEXICON_FADE)  # if the corpus is small
        self._length(stage, statistics.train, epochs)
        _fill(stage, dropout=self._dropout(stage, method.dual_dropout))
        can_drop = stage["dropout"] and self.arch == "marian" and method.r_drop
        share = round(along(self._epochs_of(stage), presets.R_DROP_RISE), 2) if can_drop else 0
        _fill(stage, r_drop_share=share if share and "r_drop" not in stage else 1.0)
        _fill(stage, r_drop=method.r_drop if share else 0.0)

    def _monolingual(self, stage: Settings) -> None:
        """Every method gets the same steps, so that they compare."""
        dual, tokens = self.stage("dual"), max(text.tokens for text in self.statistics.monolingual)
        inherited = "lambda_xy", "lambda_yx", "phrase_share", "chain_share", "hint_share", "copy_attention"
        _fill(stage, **{name: dual[name] for name in (*inherited, "rehearsal_share")})
        _fill(stage, method=SemiSettings.method, paper_update=False)
        _fill(stage, **method_defaults(stage["method"], stage["paper_update"], stage.get("real_share")))
        _fill(stage, table_teaches=bool(self.recipe().phrase_table) and not self.statistics.is_update)
        if not self.statistics.has_true_validation:
            _fill(stage, metric_for_best_model=RECONSTRUCTION)
        self._directions(stage, rate_share=1, warmup_share=0.05)
        self._length(stage, TextSize(0, tokens), self.length * presets.monolingual_epochs(tokens))
        # The rate that suited a few sentence pairs would only slow the learning from much more text.
        before = dual["dropout"] if self.flags.main_stage == "dual" else self._first_dropout()
        _fill(stage, dropout=before and min(before, presets.dropout(self.arch, tokens)))
        _fill(stage, generation_batch_size=self._generation_batch_size(stage))

    def _directions(self, stage: Settings, rate_share: float, warmup_share: float) -> None:
        """What all stages have that train the directions. FSDP can shard neither Muon nor tied directions."""
        method, statistics = self.method, self.statistics
        _fill(stage, muon=method.muon and "optim" not in stage and not statistics.is_sharded)
        if statistics.has_adapters:
            rate = presets.ADAPTER_LEARNING_RATE
        elif statistics.untrained_width:
            rate = presets.rate_from_scratch(statistics.untrained_width)
        elif statistics.origin == "pretrained":
            rate = presets.FINE_TUNING_LEARNING_RATE
        elif stage["muon"] and method.muon:
            rate = rate_share * presets.MUON_RATE_FACTOR * self.preset.marian_learning_rate
        else:
            rate = rate_share * self.preset.learning_rate(self.arch)
        _fill(stage, learning_rate=rate, label_smoothing_factor=0.1)
        _warm_up(stage, warmup_share)
        _fill(stage, decay_share=1.0 if "lr_scheduler_type" in stage else method.decay_share)
        can_tie = statistics.can_tie and self.arch == "marian" and not statistics.is_sharded
        _fill(stage, tie_directions=method.tie_directions and can_tie)
        is_exact = stage.get("lambda_xy") or stage.get("lambda_yx") or stage.get("method") == "game"
        _fill(stage, vocabulary_share=1.0 if is_exact or statistics.is_update else method.vocabulary_share)
        _fill(stage, validation_sentences=method.validation_sentences, plateau_patience=method.plateau_patience)

    def _length(self, stage: Settings, text: TextSize, epochs: float, most_tokens: float = math.inf) -> None:
        """The size of an update, and the steps. The processes share an update, so more of them add no tokens."""
        processes = self.statistics.processes
        batches = stage.pop("gradient_accumulation_steps", 0) * processes or stage.get("batches_per_update", 1)
        stage["batches_per_update"] = batches = processes if batches % processes else batches
        usual = stage.get("max_tokens_per_batch", 0) * batches or min(
            self.preset.tokens_per_batch(text.tokens), most_tokens
        )
        stage["tokens_per_update"] = math.ceil((stage.get("tokens_per_update") or usual) / batches) * batches
        epochs = stage.pop("num_train_epochs", epochs)
        _fill(stage, max_steps=math.ceil(epochs * _steps_per_epoch(stage, text)))

    def _epochs(self) -> float:
        """Of the warm start and the dual stage together."""
        if self.statistics.is_generated:
            return self.budget * presets.GENERATED_EPOCHS
        fewest = presets.PRESETS.get(self.preset_name, _TINY).min_epochs
        return self.length * self.method.usual_epochs(self.arch, self.statistics.train.tokens, fewest)

    def _epochs_of(self, stage: Settings) -> float:
        return stage["max_steps"] / _steps_per_epoch(stage, self.statistics.train)

    def _first_dropout(self) -> float | None:
        if self.statistics.origin != "new":
            return self.statistics.dropout
        if self.statistics.is_generated:
            return 0.1
        rate = presets.dropout(self.arch, self.statistics.train.tokens)
        return min(rate, self.method.max_dropout) if self.arch == "marian" else rate

    def _dropout(self, stage: Settings, own: float | None) -> float | None:
        """The rate that suits the length of a stage on the parallel corpus. A wider model needs it sooner."""
        rate, width = own or self._first_dropout(), self.flags.model.d_model or self.preset.marian.d_model
        if own:  # and more of it, if it is too wide for its text
            rate = round(own * presets.clamp(width / useful_width(self.statistics.train.tokens), 1, 2), 2)
        if rate and self.statistics.origin == "new" and self.arch == "marian":
            epochs = self._epochs_of(stage) * max(1, width / presets.TINY_WIDTH)
            rate = round(rate * self.method.dropout_share(epochs), 2)
        return rate

    def _generation_batch_size(self, stage: Settings) -> int:
        """Enough for 40 steps. The game's gradient is that of the policy which drew the samples, so there it is 20."""
        sizes, tokens = zip(*self.statistics.monolingual, strict=True)
        is_game, batches = stage["method"] == "game", stage["batches_per_update"]
        examples = stage["num_samples"] * (len(sizes) if is_game else 1)
        sentences = stage["tokens_per_update"] // batches * sum(sizes) / sum(tokens) / examples  # in one batch
        batches *= min(20 if is_game else 40, max(1, stage["max_steps"]))
        return min(math.ceil(batches * min(sentences, _most_sentences(stage))), max(sizes))


def _fill(stage: Settings, **defaults: Any) -> None:
    for name, value in defaults.items():
        stage.setdefault(name, value)


def _warm_up(stage: Settings, share: float) -> None:
    _fill(stage, warmup_share=None if "warmup_steps" in stage else share)


def _most_sentences(stage: Settings) -> int:
    return stage.get("per_device_train_batch_size", TrainingSettings.per_device_train_batch_size)


def _steps_per_epoch(stage: Settings, text: TextSize) -> float:
    batch_tokens = stage["tokens_per_update"] // stage["batches_per_update"]
    return max(1, max(text.tokens / batch_tokens, text.rows / _most_sentences(stage)) / stage["batches_per_update"])
