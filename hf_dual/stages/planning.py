"""Gathering the facts for a run's plan, and comparing that plan with the one in its folder."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from hf_dual.data import mixing
from hf_dual.data.mixing import Rows
from hf_dual.errors import InputError
from hf_dual.flags.recipes import TEXT_FLAGS
from hf_dual.models.dropout import dropout_of
from hf_dual.models.gru import is_gru
from hf_dual.models.pair import DualModel
from hf_dual.models.tokenizer import sentence_lengths
from hf_dual.plan.document import Plan, binding, differences
from hf_dual.plan.facts import Amount, Facts
from hf_dual.plan.planner import make_plan
from hf_dual.runtime.processes import on_main_process
from hf_dual.stages.history import History
from hf_dual.stages.initial import existing_pair, planned_tokenizer
from hf_dual.stages.run import Run, stage
from hf_dual.stages.state import ALTERNATIVES
from hf_dual.training.preparation import agreement_obstacle, can_tie

logger = logging.getLogger(__name__)

_TOKENS, _BATCHES = "max_tokens_per_batch", "batches_per_update"


@stage
def settle_plan(run: Run, digests: dict[str, str], names: dict[str, str | None]) -> str | None:
    """Give the run its facts and its plan. The result says why it cannot go on with its folder's run, if it cannot.

    The same flags get the stored plan, so that a run keeps its numbers when a release changes the defaults.
    """
    record, state = run.state.record, run.state
    if not state.continues:
        _make_plan(run)
        return None

    now = binding_flags(run)
    if not record.finished and _only_lowers_memory(record.flags, now):  # each batch is then cut into parts
        now = {name: value for name, value in now.items() if name != _TOKENS}
        now |= {name: record.flags[name] for name in (_TOKENS, _BATCHES) if name in record.flags}
    implied = record.former["flags"] if record.former else {}
    changes = "; ".join(differences(implied | record.flags, implied | now, "--"))
    if record.plan and record.facts and not changes:
        run.facts = replace(Facts.from_json(record.facts), processes=run.arguments.world_size)
        run.plan = _stored_plan(run, record.plan)
    elif record.plan:
        _make_plan(run)
        changes = _stored_plan(run, record.plan).differences(run.plan)
    elif not changes:  # version 1 had no plan
        training = {name: value for name, value in run.flags.training.items() if name != _TOKENS}
        first = implied | {name: value for name, value in record.flags.items() if name == _TOKENS}
        first = {name: value for name, value in first.items() if name in (_TOKENS, "seed", "method")}
        first["gradient_accumulation_steps"] = math.ceil(record.flags[_BATCHES] / run.arguments.world_size)
        given, run.flags = run.flags, replace(run.flags, training=training | first)
        _make_plan(run)
        run.flags = given

    if changes:
        hint = f" (to use less memory, lower only --{_TOKENS})" if "batch_size" in changes else ""
        return (
            f"{run.output_dir} holds {'a finished' if record.finished else 'an unfinished'} run in which {changes}. "
            f"To go on with that run, give its settings{hint}; or else {ALTERNATIVES}."
        )
    return _other_text(run, digests, names)


def _stored_plan(run: Run, entries: dict[str, Any]) -> Plan:
    """Before version 3, the recipe chose the starting weights, and the plan did not name them."""
    primed = {"prime_weights": run.planner.recipe.primes_marians} if entries.get("arch") == "marian" else {}
    return Plan.from_json(primed | entries)


def binding_flags(run: Run) -> dict[str, Any]:
    flags = run.flags.by_name() | dict(zip(("source_lang", "target_lang"), run.languages, strict=True))
    flags["seed"] = run.arguments.seed
    flags[_BATCHES] = flags.pop("gradient_accumulation_steps", 1) * run.arguments.world_size
    return binding(flags | {"stages": run.flags.pinned or None})


def _only_lowers_memory(before: dict[str, Any], now: dict[str, Any]) -> bool:
    is_lower = _TOKENS in now and now[_TOKENS] < before.get(_TOKENS, math.inf)
    return is_lower and now[_BATCHES] % before[_BATCHES] == 0


def _other_text(run: Run, digests: dict[str, str], names: dict[str, str | None]) -> str | None:
    record = run.state.record
    for flag in (*TEXT_FLAGS, *(flag for flag in digests if flag in record.texts)):
        if record.texts.get(flag) != digests.get(flag):
            before, now = record.text_names.get(flag), names.get(flag)
            kind = "text" if flag in TEXT_FLAGS else "weights"
            change = "its content has changed" if before == now else f"is now {now or 'not given'}"
            return (
                f"{run.output_dir} holds a run on other {kind}: --{flag} was {before or 'not given'}, and {change}. "
                f"To go on, give the same {kind}; or else {ALTERNATIVES}."
            )
    return None


def _make_plan(run: Run) -> None:
    run.facts = _facts_without_tokens(run)
    run.facts = _with_tokens(run)
    run.plan = make_plan(run.flags, run.facts, run.former_recipe)
    main = run.plan.stages[-1]
    usual = run.planner.preset.tokens_per_batch(max(text.tokens for text in (run.facts.train, *run.facts.monolingual)))
    has_own_schedule = run.flags.pinned or {"max_steps", "learning_rate"} & run.flags.training.keys()
    if main.batches_per_update > 1 and main.tokens_per_update > 2 * usual and not has_own_schedule:
        logger.warning(
            f"An update has {main.batches_per_update} × {main.tokens_per_batch:,} tokens, where the default learning "
            f"rates suit {usual:,}, and the default steps are fewer in proportion. Leave out --{_TOKENS}, or set the "
            "steps and the rates."
        )


def _facts_without_tokens(run: Run) -> Facts:
    corpora, former = run.corpora, run.state.record.former
    facts = Facts(
        run.languages,
        pairs=mixing.size(corpora.train) + (len(corpora.test or ()) if "test" in corpora.held_out else 0),
        text_bytes=_amount(corpora.train, lambda rows: [len((x + y).encode()) for x, y in rows]).tokens,
        is_generated=not run.flags.data.corpora("train"),
        processes=run.arguments.world_size,
        is_sharded=run.arguments.is_sharded,
    )
    if not run.flags.model.from_scratch:
        run.opened = pair = existing_pair(run)
        history = History(lexicon=pair.xy.lexicon) if corpora.is_remote else run.history
        facts = replace(
            facts,
            origin="built" if pair.config.preset else "pretrained",
            preset=pair.config.preset,
            arch="gru" if is_gru(pair.forward_model) else "marian",
            dropout=dropout_of(pair.forward_model) if pair.config.preset else None,
            has_adapters=all(direction.adapter is not None for direction in pair.directions),
            untrained_width=None if pair.config.preset else _untrained_width(pair),
            has_lms=bool(pair.lms),
            can_agree=not agreement_obstacle(pair),
            can_tie=can_tie(pair),
            has_lexicon=bool(pair.xy.lexicon),
            is_update=bool(pair.config.preset and not former)
            and on_main_process(lambda: history.is_lacked_by(corpora.train, pair)),
        )
    return replace(facts, preset=former["flags"]["preset"]) if former else facts


def _untrained_width(pair: DualModel) -> int | None:
    """Any training moves the gains of a model's normalisation layers away from 1."""
    models = pair.forward_model, pair.backward_model
    gains = [
        own for model in models for name, own in model.named_parameters() if re.search(r"(?i)norm\w*\.weight$", name)
    ]
    is_untrained = gains and all(not gain.is_meta and bool((gain == 1).all()) for gain in gains)
    return max(map(len, gains)) if is_untrained and pair.xy.adapter is None else None


def _with_tokens(run: Run) -> Facts:
    facts, corpora, pair = run.facts, run.corpora, run.opened
    tokenizer = None
    if not facts.has_lms or run.stages.retrain_lms:
        tokenizer = pair.xy.tokenizer if pair and pair.config.preset else planned_tokenizer(run)
        sides = [_amount(text, lambda rows: sentence_lengths(tokenizer, rows)) for text in corpora.texts]
        both = _amount(corpora.train, lambda rows: [max(sentence_lengths(tokenizer, row)) for row in rows])
        facts = replace(facts, train=both, lm_texts=tuple(sides), lm_pair_tokens=both.tokens)
    if pair:
        facts = replace(
            facts, train=_amount(corpora.train, lambda rows: [max(map(len, one)) for one in pair.xy.encode(rows)])
        )

    def lengths(side: int) -> Callable[[Sequence[str]], list[int]]:
        if pair:
            return lambda rows: [len(ids) for ids in pair.directions[1 - side].encode_targets(rows)]
        return lambda rows: sentence_lengths(tokenizer, rows)

    texts = [_amount(rows, lengths(side)) for side, rows in enumerate(corpora.monolingual) if rows is not None]
    if not texts and (run.flags.is_semi or run.stages.round_trip):
        raise InputError("The monolingual text holds nothing but validation or test sentences, which are left out.")
    return replace(facts, monolingual=tuple(texts))


def _amount(rows: Rows, lengths: Callable[[Sequence[Any]], list[int]]) -> Amount:
    """Estimated from a sample."""
    sample = mixing.sample(rows)
    if not sample:
        return Amount(0, 0)
    return Amount(mixing.size(rows), mixing.size(rows) * sum(lengths(sample)) / len(sample))
