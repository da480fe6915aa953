"""From the flags and the facts to a plan.

Each number of a stage is its default, unless a config's list of stages pins it, unless a flag gives it.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, TypeVar

from hf_dual.errors import InputError
from hf_dual.flags.reading import Flags
from hf_dual.flags.recipes import SIZE_FLAGS, TEXT_FLAGS
from hf_dual.flags.training import DualFlags, method_defaults
from hf_dual.phrases.corpus import MOST_PAIRS
from hf_dual.plan import presets
from hf_dual.plan.document import Plan, as_json
from hf_dual.plan.facts import Amount, Facts
from hf_dual.plan.presets import PRESETS, Recipe
from hf_dual.plan.stages import ADAMW, MUON, STAGE_FLAGS, LanguageModelStage, MonolingualStage, PairStage, Stage

AnyStage = TypeVar("AnyStage", bound=Stage)

# What a control goes without.
_DUALITY = (
    "lambda_xy",
    "lambda_yx",
    "phrase_share",
    "chain_share",
    "hint_share",
    "copy_attention",
    "attention_agreement",
)
_MAIN_STAGE = ("max_steps", "num_train_epochs", "learning_rate")
_NOT_PLANNED = (
    "output_dir",
    "overwrite_output_dir",
    "dry_run",
    "push_to_hub",
    "hub_",
    "public",
    "with_phrases",
    "local_rank",
)


def make_plan(flags: Flags, facts: Facts, recipe: Recipe | None = None) -> Plan:
    """A `recipe` is given only for a run that an earlier release began."""
    return Planner(flags, facts, recipe).plan()


def choose_recipe(flags: Flags, facts: Facts) -> Recipe:
    """The one place that chooses a method."""
    if flags.stages.paper_form or facts.is_generated:
        return presets.PAPER
    if facts.origin == "pretrained":
        return presets.FINE_TUNING
    recipe = presets.FEW_PAIRS if facts.pairs <= 15_000 else presets.MORE_PAIRS
    if facts.pairs > MOST_PAIRS:
        recipe = presets.MANY_PAIRS
    # A lexicon of the new sentences alone would take most words for rare ones.
    return presets.without_alignment(recipe) if facts.is_update and not facts.has_lexicon else recipe


class Planner:
    def __init__(self, flags: Flags, facts: Facts, recipe: Recipe | None = None) -> None:
        self.flags, self.facts, self.recipe = flags, facts, recipe or choose_recipe(flags, facts)
        self.budget = flags.stages.budget or 1
        self.preset_name = flags.model.preset or facts.preset or presets.suitable_preset(facts.pairs, self.budget)
        self.preset = PRESETS[self.preset_name]
        self.arch = facts.arch or flags.model.arch or self.preset.default_arch
        is_usual = self.recipe.has_round_trip or flags.stages.round_trip_steps is not None
        is_wanted = is_usual if flags.stages.round_trip is None else flags.stages.round_trip
        self.has_monolingual = flags.is_semi or bool(is_wanted and facts.monolingual)
        self.given = {name: value for name, value in flags.by_name().items() if name in STAGE_FLAGS}

    def plan(self) -> Plan:
        stages: list[PairStage] = [self.warm_start()]
        if not self.flags.is_semi:
            stages += [self.control(), self.dual()]
        if self.has_monolingual:
            stages += [self.monolingual_control(), self.monolingual()]
        if not self.flags.stages.control:
            stages = [stage for stage in stages if not stage.name.endswith("control")]

        known = ["warm_start", "monolingual_control", "monolingual", *(f"lm-{lang}" for lang in self.facts.languages)]
        known += [] if self.flags.is_semi else ["control", "dual"]
        if unknown := self.flags.pinned.keys() - set(known):
            raise InputError(f"This recipe has no stage {min(unknown)}. Its stages are {', '.join(known)}.")
        return Plan(self.settings(), (*self.language_models(needs_lms(stages)), *stages))

    def settings(self) -> dict[str, Any]:
        settings = self.flags.by_name() | dict(zip(("source_lang", "target_lang"), self.facts.languages, strict=True))
        settings |= {"preset": self.preset_name, "seed": settings.get("seed", 42)}
        if self.facts.origin == "new":
            settings |= self.model_size()
        for name in TEXT_FLAGS:  # a corpus in memory has no name
            if not all(isinstance(corpus, str) for corpus in self.flags.data.corpora(name)):
                del settings[name]
        unset = {name for name in settings.keys() - self.flags.training.keys() if settings[name] in ("", None)}
        left_out = unset | STAGE_FLAGS | {name for name in settings if name.startswith(_NOT_PLANNED)}
        settings = {name: value for name, value in settings.items() if name not in left_out}
        settings.setdefault("phrase_table", self.recipe.has_phrase_table)
        return as_json(
            settings | ({"round_trip": False} if self.facts.monolingual and not self.has_monolingual else {})
        )

    def model_size(self) -> dict[str, Any]:
        size: dict[str, Any] = {"arch": self.arch} | (
            {} if self.flags.model.tokenizer else {"vocab_size": self.vocab_size()}
        )
        given = {name: value for name in SIZE_FLAGS if (value := getattr(self.flags.model, name))}
        if self.arch == "gru":
            if given:
                raise InputError(f"--{next(iter(given))} describes a Marian. A GRU has the sizes of its --preset.")
            return size
        primes = self.flags.model.prime_weights
        size |= asdict(self.preset.marian) | given
        size["prime_weights"] = self.recipe.primes_marians if primes is None else primes
        if size["d_model"] % size["attention_heads"]:
            raise InputError(
                f"--d_model {size['d_model']} is no multiple of --attention_heads {size['attention_heads']}."
            )
        return size

    def vocab_size(self) -> int:
        """Of a new tokenizer. It needs none of the facts that count tokens."""
        if self.flags.model.vocab_size is not None:
            return self.flags.model.vocab_size
        usual = self.preset.vocab_size(self.facts.text_bytes, self.facts.languages)
        return int(min(max(usual, self.recipe.min_vocab_size), self.recipe.max_vocab_size))

    def language_models(self, are_needed: bool) -> list[Stage]:
        flags, facts = self.flags, self.facts
        named = flags.model.source_lm, flags.model.target_lm
        is_asked = flags.stages.lm_steps or flags.stages.retrain_lms or any(named)
        is_asked = is_asked or any(name.startswith("lm-") for name in flags.pinned)
        only_they_read = facts.monolingual and not self.has_monolingual
        if not (are_needed or is_asked or only_they_read or self.recipe.has_lms):
            return []

        given = self._given_except(*_MAIN_STAGE)
        given |= self._renamed(max_steps="lm_steps", learning_rate="lm_learning_rate")
        stages: list[Stage] = []
        for language, own, text in zip(facts.languages, named, facts.lm_texts, strict=False):
            if own:
                continue
            stage = LanguageModelStage(
                name=f"lm-{language}",
                tokens_per_update=self.preset.tokens_per_batch(text.tokens),
                learning_rate=self.preset.lm_learning_rate,
                dropout=0.1 if facts.is_generated else presets.dropout("gpt2", facts.lm_pair_tokens),
                **asdict(self.preset.lm),
            )
            epochs = presets.GENERATED_LM_EPOCHS if facts.is_generated else presets.lm_epochs(text.tokens)
            stage = self._lasting(stage, self.budget * epochs, text)
            most = min(self.budget, presets.MOST_LM_BUDGET) * self.recipe.most_lm_steps
            if not are_needed and stage.max_steps > most:
                stage = replace(stage, max_steps=math.ceil(most))
            stages.append(self._finished(stage, given, text))
        return stages

    def warm_start(self) -> PairStage:
        """Existing models have had theirs."""
        stage = PairStage(name="warm_start", **self._on_pairs(), dropout=None)
        share = 1 - self.recipe.dual_share if self.facts.origin == "new" else 0
        given = self._given_except(
            *_MAIN_STAGE, *_DUALITY, "rehearsal_share", *(["dropout"] if self.flags.is_semi else [])
        )
        given |= self._renamed(max_steps="warm_start_steps", learning_rate="warm_start_learning_rate")
        stage = self._lasting(stage, share * self._epochs(), self.facts.train)
        return self._regularised(self._finished(stage, given, self.facts.train), given)

    def dual(self) -> PairStage:
        recipe, is_update = self.recipe, self.facts.is_update
        can_agree = self.facts.can_agree and self.arch == "marian"
        stage = PairStage(
            name="dual",
            **self._on_pairs(recipe.dual_rate_share * (presets.UPDATE_RATE_SHARE if is_update else 1)),
            rehearsal_share=presets.REHEARSAL_SHARE if is_update and self.facts.has_lms else 0.0,
            chain_share=recipe.chain_share,
            hint_share=recipe.hint_share,
            copy_attention=recipe.copy_attention if can_agree else 0.0,
            warmup_steps=recipe.dual_warmup,
            dropout=None,
            data_seed_offset=1,  # not the warm start's batches again
            lambda_xy=recipe.lambda_xy,
            lambda_yx=recipe.lambda_yx,
            phrase_share=0.0 if is_update else recipe.phrase_share,  # a few new sentences have few phrases to exchange
            attention_agreement=recipe.attention_agreement if can_agree else 0.0,
            agreement_least_steps=presets.AGREEMENT_STEPS if recipe.attention_agreement else 0,
        )
        epochs = (1 if self.facts.untrained_width else recipe.dual_share) * self._epochs()
        if self.has_monolingual and self._table_teaches():  # so the round trip needs no strong start
            epochs /= 2
        if is_update:
            epochs = self.budget * presets.UPDATE_EPOCHS / (1 - stage.rehearsal_share)
        stage = self._lasting(stage, epochs, self.facts.train)
        return self._regularised(self._finished(stage, self.given, self.facts.train), self.given)

    def control(self) -> PairStage:
        return self._control_of(self.dual(), "control", self.given, self.facts.train)

    def monolingual(self) -> MonolingualStage:
        """Every method gets the same steps, so that they compare."""
        text, dual = self._monolingual_text(), self.dual()
        # The rate that suited a few pairs would only slow the learning from much more text.
        before = self._first_dropout() if self.flags.is_semi else dual.dropout
        optimizer: dict[str, Any] = self._optimizer() | {"vocabulary_share": dual.vocabulary_share}
        stage = MonolingualStage(
            name="monolingual",
            tokens_per_update=self.preset.tokens_per_batch(text.tokens),
            **optimizer,
            warmup_steps=0.05,
            dropout=before and min(before, presets.dropout(self.arch, text.tokens)),
            lambda_xy=dual.lambda_xy,
            lambda_yx=dual.lambda_yx,
            phrase_share=dual.phrase_share,
            chain_share=dual.chain_share,
            hint_share=dual.hint_share,
            copy_attention=dual.copy_attention,
            rehearsal_share=dual.rehearsal_share,
            table_teaches=self._table_teaches(),
            **(defaults := method_defaults("round-trip", paper_update=False)),
            final_real_share=defaults["real_share"],
        )
        stage = self._lasting(stage, self.budget * presets.monolingual_epochs(text.tokens), text)
        return self._finished(stage, self._monolingual_flags(), text)

    def monolingual_control(self) -> MonolingualStage:
        stage = replace(self.monolingual(), real_share=1.0, final_real_share=1.0, table_teaches=False)
        others = (
            "real_share",
            "final_real_share",
            "method",
            "paper_update",
            *(["dropout"] if self.flags.is_semi else []),
        )
        given = {name: value for name, value in self._monolingual_flags().items() if name not in others}
        return self._control_of(stage, "monolingual_control", given, self._monolingual_text())

    def changed(self, stage: AnyStage, flags: Mapping[str, Any]) -> AnyStage:
        """For a recipe that gives a stage keywords of its own."""
        text = self._monolingual_text() if isinstance(stage, MonolingualStage) else self.facts.train
        stage = stage.with_flags(flags, text, self._sentences(flags), self.facts.processes)
        is_on_pairs = stage.name in ("warm_start", "dual", "control")
        has_own_length = is_on_pairs and flags.keys() & {"max_steps", "num_train_epochs"}
        return self._regularised(stage, {**self.given, **flags}) if has_own_length else stage

    def _control_of(self, method: Any, name: str, given: dict[str, Any], text: Amount) -> Any:
        off = dict.fromkeys(_DUALITY, 0.0) | {"agreement_least_steps": 0, "tie_directions": False}
        stage = replace(method, name=name, dropout=self._first_dropout(), **off)
        stage = self._finished(stage, {flag: value for flag, value in given.items() if flag not in off}, text)
        is_equal = (stage.max_steps, stage.tokens_per_update) == (method.max_steps, method.tokens_per_update)
        if self.flags.stages.control and not is_equal:
            raise InputError(f"Give the stages {name} and {method.name} the same max_steps and tokens_per_update.")
        return stage

    def _lasting(self, stage: AnyStage, epochs: float, text: Amount) -> AnyStage:
        """With the default steps, which are fewer where the flags make an update larger."""
        sizes = {
            name: self.given[name]
            for name in self.given.keys() & {"max_tokens_per_batch", "gradient_accumulation_steps"}
        }
        if not self.recipe.shares_updates:
            sizes.setdefault("max_tokens_per_batch", stage.tokens_per_update)
        return stage.with_flags(sizes | {"num_train_epochs": epochs}, text, self._sentences(), self.facts.processes)

    def _finished(self, stage: AnyStage, given: dict[str, Any], text: Amount) -> AnyStage:
        stage = stage.with_entries(self.flags.pinned.get(stage.name, {}))
        return stage.with_flags(given, text, self._sentences(), self.facts.processes)

    def _on_pairs(self, rate_share: float = 1.0) -> dict[str, Any]:
        return {"tokens_per_update": self.preset.tokens_per_batch(self.facts.train.tokens)} | self._optimizer(
            rate_share
        )

    def _optimizer(self, rate_share: float = 1.0) -> dict[str, Any]:
        """FSDP can shard neither Muon nor tied directions."""
        is_muon = self.recipe.muon and self.given.get("muon", "optim" not in self.given and not self.facts.is_sharded)
        if self.facts.has_adapters:
            rate = presets.ADAPTER_LEARNING_RATE
        elif self.facts.untrained_width:
            rate = presets.rate_from_scratch(self.facts.untrained_width)
        elif self.facts.origin == "pretrained":
            rate = presets.FINE_TUNING_LEARNING_RATE
        elif is_muon:
            rate = rate_share * presets.MUON_RATE_FACTOR * self.preset.marian_learning_rate
        else:
            rate = rate_share * self.preset.learning_rate(self.arch)
        can_tie = self.facts.can_tie and self.arch == "marian" and not self.facts.is_sharded
        return {
            "validation_sentences": self.recipe.validation_sentences,
            "plateau_patience": self.recipe.plateau_patience,
            "optimizer": MUON if is_muon else ADAMW,
            "learning_rate": rate,
            "vocabulary_share": 1.0 if self.facts.is_update else self.recipe.vocabulary_share,
            "tie_directions": self.recipe.tie_directions and can_tie,
        }

    def _table_teaches(self) -> bool:
        has_table = self.flags.stages.phrase_table
        return (self.recipe.has_phrase_table if has_table is None else has_table) and not self.facts.is_update

    def _epochs(self) -> float:
        """Of the warm start and the dual stage together."""
        if self.facts.is_generated:
            return self.budget * presets.GENERATED_EPOCHS
        return self.budget * (self.recipe.length * self.preset.epochs(self.arch, self.facts.train.tokens))

    def _first_dropout(self) -> float | None:
        if self.facts.origin != "new":
            return self.facts.dropout
        if self.facts.is_generated:
            return 0.1
        rate = presets.dropout(self.arch, self.facts.train.tokens)
        return min(rate, self.recipe.max_dropout) if self.arch == "marian" else rate

    def _regularised(self, stage: AnyStage, given: Mapping[str, Any]) -> AnyStage:
        """A stage on pairs, with the dropout and the R-Drop that suit its length, unless they are given."""
        chosen, is_dual = given.keys() | self.flags.pinned.get(stage.name, {}).keys(), stage.name == "dual"
        epochs = stage.max_steps / stage.steps_for(1, self.facts.train, self._sentences(given))
        if "dropout" not in chosen and stage.name != "control":  # which sees nothing but the real pairs
            stage = replace(stage, dropout=self._dropout(self.recipe.dual_dropout if is_dual else None, epochs))
        if "r_drop" not in chosen and stage.name != "warm_start":
            pays = stage.dropout and self.arch == "marian" and epochs > presets.R_DROP_EPOCHS
            changes: dict[str, Any] = {"r_drop": self.recipe.r_drop if pays else 0.0}
            stage = replace(stage, **changes)
        return stage

    def _dropout(self, own: float | None, epochs: float) -> float | None:
        rate = own or self._first_dropout()
        if rate and self.facts.origin == "new" and self.arch == "marian":
            rate = round(rate * self.recipe.dropout_share(epochs), 2)
        return max(rate, self.preset.least_dropout) if own and rate is not None else rate

    def _monolingual_text(self) -> Amount:
        return Amount(0, max(text.tokens for text in self.facts.monolingual))

    def _monolingual_flags(self) -> dict[str, Any]:
        if self.flags.is_semi:
            return self.given
        return self._given_except(*_MAIN_STAGE, "attention_agreement") | self._renamed(max_steps="round_trip_steps")

    def _sentences(self, own: Mapping[str, Any] | None = None) -> int:
        given = self.flags.training | dict(own or {})
        return given.get("per_device_train_batch_size", DualFlags.per_device_train_batch_size)

    def _given_except(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in self.given.items() if name not in names}

    def _renamed(self, **flags: str) -> dict[str, Any]:
        """The values of those of the flags that were given, under the names of the fields that they set."""
        return {name: self.given[flag] for name, flag in flags.items() if flag in self.given}


def needs_lms(stages: Any) -> bool:
    """Whether some stage's loss has a language model in it."""
    on_pairs = [stage for stage in stages if isinstance(stage, PairStage)]
    return any(stage.has_duality_term or stage.label == "game" for stage in on_pairs)
