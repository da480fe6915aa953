"""One recipe for every size: no setting jumps between two corpora, or two budgets, that are nearly alike."""

import math

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from test_planner import MONO, plan

from hf_dual.plan.plan import summary
from hf_dual.plan.presets import PRESETS, preset_of_width

SIZES = st.floats(math.log(200), math.log(4e7)).map(lambda power: round(math.exp(power)))
BUDGETS = st.floats(math.log(0.1), math.log(100)).map(math.exp)


def assert_neighbours(first, second):
    for name in ("max_steps", "tokens_per_update", "learning_rate", "validation_sentences"):
        assert getattr(first.dual, name) == pytest.approx(getattr(second.dual, name), rel=0.05, abs=0), name
    for name in ("dropout", "phrase_share", "hint_share", "copy_attention", "decay_share"):
        assert getattr(first.dual, name) == pytest.approx(getattr(second.dual, name), abs=0.031), name
    weights = [own.dual.r_drop * own.dual.r_drop_share for own in (first, second)]
    assert weights[0] == pytest.approx(weights[1], abs=0.2)
    for name, unit in {"d_model": 32, "ffn_dim": 64, "encoder_layers": 1, "decoder_layers": 1}.items():
        assert abs(first.entries[name] - second.entries[name]) <= unit, name
    assert first.entries["vocab_size"] == pytest.approx(second.entries["vocab_size"], rel=0.05)
    assert (first.stages.keys(), first.recipe.phrase_table) == (second.stages.keys(), second.recipe.phrase_table)


@settings(max_examples=60)
@given(SIZES, BUDGETS, st.booleans(), st.sampled_from([{}, {"monolingual": MONO}]))
@example(356, 0.135, True, {"monolingual": MONO})
@example(999, 1, False, {})
@example(14_900, 1, False, {})
@example(99_500, 1, False, {})
@example(199_000, 1, False, {})
@example(995_000, 1, True, {})
@example(2_850_000, 1, False, {"monolingual": MONO})
def test_neighbouring_sizes_and_budgets_get_neighbouring_plans(pairs, budget, is_on_gpu, others):
    def of(pairs, budget):
        return plan(f"--budget {budget}", pairs=round(pairs), is_on_gpu=is_on_gpu, **others)

    assert_neighbours(first := of(pairs, budget), of(1.01 * pairs, budget))
    assert_neighbours(first, of(pairs, 1.01 * budget))


def test_the_summary_counts_the_steps_of_the_warm_start_too():
    assert "in 1,000 steps" in summary(plan("--paper_form --warm_start_steps 800 --max_steps 200"))[0]


@given(st.integers(100, 600))
def test_any_width_gives_a_model_that_can_be_built(width):
    preset = preset_of_width(width)
    assert preset.marian.d_model % preset.marian.attention_heads == preset.lm.width % preset.lm.heads == 0
    assert abs(preset.marian.d_model - min(max(width, 128), 512)) <= 16


@pytest.mark.parametrize(("name", "width"), [("tiny", 128), ("small", 256), ("base", 512)])
def test_the_named_presets_lie_on_the_line(name, width):
    assert preset_of_width(width) == PRESETS[name]


@pytest.mark.parametrize(
    ("pairs", "budget", "is_on_gpu", "widths"),
    [
        (6000, 100, True, (128, 128)),
        (60_000, 1, False, (128, 128)),
        (60_000, 5, False, (160, 224)),
        (60_000, 1, True, (192, 288)),
        (4_500_000, 1, False, (128, 128)),
        (4_500_000, 1, True, (512, 512)),
    ],
)
def test_a_model_is_wider_only_with_both_the_text_and_the_compute(pairs, budget, is_on_gpu, widths):
    assert widths[0] <= plan(f"--budget {budget}", pairs=pairs, is_on_gpu=is_on_gpu).entries["d_model"] <= widths[1]


def test_a_cpu_has_a_limit_that_a_named_preset_lifts():
    def tokens(flags, pairs):
        return sum(
            stage.max_steps * stage.tokens_per_update
            for name, stage in plan(flags, pairs=pairs).stages.items()
            if not name.startswith("lm-")
        )

    assert tokens("", 400_000) == pytest.approx(tokens("", 4_000_000), rel=0.01) == pytest.approx(22e6, rel=0.02)
    assert tokens("--preset base", 4_000_000) > 10 * 21 * 4_000_000


def test_what_helps_small_corpora_has_faded_at_the_size_of_wmt():
    small, large = plan(pairs=3000), plan(pairs=4_500_000, is_on_gpu=True)
    assert (small.dual.label, bool(small.dual.r_drop)) == ("phrases + hints", True)
    assert (large.dual.label, large.dual.r_drop) == ("plain training", 0)


def test_a_short_run_on_a_very_large_corpus_has_a_phrase_table_to_lean_on():
    assert plan("--budget 0.1", pairs=4_500_000).recipe.phrase_table


def test_a_larger_text_gets_a_larger_vocabulary_even_at_the_tiny_width():
    small, large = (plan(pairs=pairs, text_bytes=190 * pairs).entries for pairs in (6000, 60_000))
    assert (small["d_model"], small["vocab_size"]) == (128, 8000)
    assert (large["d_model"], large["vocab_size"]) == (128, 16_000)


def test_a_run_that_sees_its_text_only_once_makes_fewer_new_rows():
    once, often = (plan(f"--budget {budget}", pairs=6000).dual for budget in (0.025, 1))
    assert (once.phrase_share, often.phrase_share) == (0.24, 0.8)


def test_monolingual_text_counts_towards_the_vocabulary():
    alone, both = (
        plan("--preset base", pairs=800, **others).entries["vocab_size"]
        for others in ({}, {"monolingual": MONO, "monolingual_bytes": 4e7})
    )
    assert both > 1.5 * alone
