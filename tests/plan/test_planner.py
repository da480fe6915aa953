"""The plan as a pure function of the flags and of the statistics of the corpus."""

from dataclasses import replace

import pytest
import yaml

from hf_dual import InputError
from hf_dual.plan.plan import deciding, make_plan
from hf_dual.plan.reading import read_flags
from hf_dual.plan.statistics import Statistics, TextSize

MONO = (TextSize(60_000, 1.2e6), TextSize(70_000, 1.5e6))


def facts(pairs=2900, **others):
    text = TextSize(pairs, 21.0 * pairs)
    return replace(
        Statistics(("en", "de"), pairs, 130.0 * pairs),
        train=text,
        lm_texts=(text, text),
        lm_pair_tokens=text.tokens,
        **others,
    )


def plan(flags="", command="dsl", **others):
    flags += (
        " --train text" + " --source_mono text" * ("monolingual" in others) + " --init_from old" * (command == "semi")
    )
    return make_plan(read_flags(flags.split(), command), facts(**others))


def changes(before, after):
    old, new = deciding(before.entries), deciding(after.entries)
    return {name: new.get(name) for name in old | new if old.get(name) != new.get(name)}


def test_the_papers_form_by_hand():
    # 60,900 tokens in updates of 1,020 are 59.7 updates an epoch, and 14 · √(470,000 / 60,900) = 38.89 epochs.
    *_, warm, dual = plan("--paper_form").stages.values()
    assert (warm.max_steps, dual.max_steps, dual.tokens_per_update, dual.get_warmup_steps(465)) == (1858, 465, 1020, 93)
    assert (dual.label, dual.lambda_xy, dual.lambda_yx, dual.muon) == ("DSL", 0.01, 0.01, False)
    assert plan(is_generated=True).dual.label == "DSL"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            "--lambda_xy 0.01",
            {"dual.lambda_xy": 0.01, **{f"{own}.vocabulary_share": 1 for own in ("dual", "lm-en", "lm-de")}},
        ),
        ("--lambda_yx 0", {}),
        ("--phrase_share 0", {"dual.phrase_share": 0}),
        ("--hint_share 0", {"dual.hint_share": 0}),
        ("--phrase_table false", {"phrase_table": False}),
        ("--max_steps 0", {"dual.max_steps": 0, "dual.dropout": 0, "dual.r_drop": 0, "dual.r_drop_share": 1}),
        ("--r_drop 0", {"dual.r_drop": 0, "dual.r_drop_share": 1}),
        (
            "--lr_scheduler_type cosine",
            {"lr_scheduler_type": "cosine", "warm_start.decay_share": 1, "dual.decay_share": 1},
        ),
        ("--learning_rate 0.1", {"dual.learning_rate": 0.1}),
        ("--warm_start_steps 7", {"warm_start.max_steps": 7}),
        ("--lm_steps 7", {"lm-en.max_steps": 7, "lm-de.max_steps": 7}),
        ("--decoder_layers 1", {"decoder_layers": 1}),
        (
            "--d_model 256",
            {"d_model": 256, "dual.dropout": 0.2, "warm_start.learning_rate": 0.002, "dual.learning_rate": 0.002},
        ),
        ("--dual.learning_rate 0.1", {"dual.learning_rate": 0.1}),
        ("--warm_start.label_smoothing_factor 0", {"warm_start.label_smoothing_factor": 0}),
        ("--lm.width 64 --lm-de.layers 1", {"lm-en.width": 64, "lm-de.width": 64, "lm-de.layers": 1}),
        ("--dual.max_grad_norm 3", {"dual.max_grad_norm": 3}),
        ("--dual.without lexicon", {"dual.hint_share": 0, "dual.copy_attention": 0}),
        ("--without tying", {"warm_start.tie_directions": False, "dual.tie_directions": False}),
        ("--max_steps 2000 --dual.max_steps 3000", {"dual.max_steps": 3000, "dual.r_drop_share": 1}),
        ("--seed 1", {"seed": 1}),
        ("--adam_epsilon 1e-6", {"adam_epsilon": 1e-6}),
    ],
)
def test_a_flag_changes_its_own_field_and_nothing_else(flags, expected):
    assert changes(plan(), plan(flags)) == expected


@pytest.mark.parametrize(
    ("flags", "others", "shares"),
    [
        ("", {}, (0.15, 0.15)),
        ("--vocabulary_share 1", {}, (1, 1)),
        ("--lambda_yx 0.01", {}, (1, 1)),
        ("--paper_form --round_trip", {}, (1, 1)),
        ("--model t5", {"origin": "pretrained"}, (1, 1)),
    ],
)
def test_the_vocabulary_is_whole_where_exact_probabilities_matter(flags, others, shares):
    whole = plan(flags, monolingual=MONO, **others)
    assert (whole.dual.vocabulary_share, whole.monolingual.vocabulary_share) == shares
    assert plan("--method game", "semi", monolingual=MONO).monolingual.vocabulary_share == 1


@pytest.mark.parametrize(
    ("flags", "dropout"),
    [
        ("", 0.1),
        ("--budget 0.3", 0),
        ("--num_train_epochs 18", 0.05),
        ("--budget 0.3 --max_steps 9000", 0.1),
    ],
)
def test_dropout_sets_in_between_twelve_epochs_and_twenty_four(flags, dropout):
    # At a budget of 1, the dual stage has 0.96 · 41.7 = 40 epochs.
    whole = plan(f"{flags} --control")
    assert plan(f"{flags} --dropout 0.3").dual.dropout == 0.3
    assert (whole.stages["warm_start"].dropout, whole.dual.dropout) == (0, dropout)
    assert whole.stages["control"].dropout == 0.2


@pytest.mark.parametrize(
    ("flags", "weight"),
    [
        ("--num_train_epochs 47", 2.5),
        ("--num_train_epochs 38.5", 2.5 * 0.53),  # the share is log(38.5 / 34) / log(43 / 34), rounded
        ("--num_train_epochs 31", 0),
        ("--num_train_epochs 31 --r_drop 1", 1),
        ("--dropout 0", 0),
        ("--arch gru --num_train_epochs 47", 0),
        ("--paper_form --num_train_epochs 47", 0),
    ],
)
def test_a_long_dual_stage_and_its_control_have_r_drop(flags, weight):
    whole = plan(f"{flags} --control")
    assert {stage.r_drop * stage.r_drop_share for stage in (whole.dual, whole.stages["control"])} == {weight}


def test_a_recipes_short_stage_and_its_control_both_lose_r_drop():
    whole = plan("--control")
    for name in ("dual", "control"):
        assert whole.stages[name].r_drop and not whole.stage(name, {"max_steps": 10}).r_drop


def test_existing_models_and_more_processes_have_the_method_of_new_ones():
    built = {"origin": "built", "preset": "tiny", "arch": "marian", "dropout": 0.1, "has_lms": True}
    assert plan("--init_from pair", **built).entries["stages"][-1] == plan().entries["stages"][-1]
    assert changes(plan(), plan(processes=2)).keys() == {f"{name}.batches_per_update" for name in plan().stages}


@pytest.mark.parametrize(
    ("flags", "others", "label"),
    [
        ("", {}, "phrases + hints"),
        ("--hint_share 0", {}, "phrases"),
        ("--lambda_xy 0.01", {}, "DSL + phrases + hints"),
        ("--arch gru", {}, "phrases + hints"),
        ("--paper_form --lambda_xy 0 --lambda_yx 0", {}, "plain training"),
        ("--model t5", {"origin": "pretrained"}, "plain training"),
        ("", {"pairs": 999}, "phrases + hints"),
        ("", {"pairs": 20}, "phrases + hints"),
        ("--paper_form", {"pairs": 999}, "DSL"),
        ("", {"pairs": 100_001}, "phrases + hints"),
    ],
)
def test_a_stage_is_named_after_what_it_runs(flags, others, label):
    assert plan(flags, **others).dual.label == label


@pytest.mark.parametrize("pairs", [50, 999, 1000, 100_000, 100_001, 4_500_000])
def test_every_size_has_muon_tying_the_starting_weights_and_no_duality_term(pairs):
    made = plan(pairs=pairs)
    assert (made.dual.muon, made.dual.tie_directions, made.dual.has_duality_term) == (True, True, False)
    assert made.entries["prime_weights"]


def test_a_control_has_the_steps_of_its_method_and_no_duality():
    whole = plan("--control --round_trip --lambda_xy 0.1 --max_steps 77", monolingual=MONO)
    stages = list(whole.stages.values())
    for control, method in (stages[3:5], stages[5:7]):
        assert (control.max_steps, control.learning_rate) == (method.max_steps, method.learning_rate)
        assert method.has_duality_term and not (control.has_duality_term or control.phrase_share or control.hint_share)
    assert (control.real_share, control.final_real_share, method.real_share) == (1, 1, 0.3)


@pytest.mark.parametrize(
    ("flags", "others", "is_used"),
    [
        ("", {}, True),
        ("", {"pairs": 50}, True),
        ("--model t5", {"origin": "pretrained"}, True),
        ("--round_trip false", {}, False),
        ("--paper_form", {}, False),
        ("--paper_form --round_trip", {}, True),
    ],
)
def test_monolingual_text_is_used_with_no_further_flag(flags, others, is_used):
    assert bool(plan(flags, monolingual=MONO, **others).monolingual) == is_used


def test_an_update_keeps_its_hints_and_rehearses_at_a_lower_rate():
    built = {"origin": "built", "preset": "tiny", "arch": "marian", "dropout": 0.1, "has_lms": True}
    update = plan("--init_from pair", pairs=200, is_update=True, has_lexicon=True, **built).dual
    assert (update.label, update.rehearsal_share) == ("hints", 0.5)
    assert update.learning_rate < plan().dual.learning_rate / 2


def test_steps_follow_the_corpus_and_the_budget_unless_they_are_given():
    small, large = (plan("--paper_form", pairs=pairs).dual for pairs in (3000, 29_000))
    assert small.max_steps < large.max_steps and small.max_steps / 3000 > large.max_steps / 29_000
    assert plan("--budget 0.5").dual.max_steps == pytest.approx(plan().dual.max_steps / 2, abs=1)
    assert plan("--budget 0.5 --max_steps 7").dual.max_steps == 7


def test_a_recipes_keywords_count_like_flags():
    whole = plan("--max_steps 3 --round_trip", monolingual=MONO)
    longer = plan("--num_train_epochs 70", monolingual=MONO).dual
    assert whole.stage("dual", {"num_train_epochs": 70}) == longer
    assert whole.stage("dual", {"without": ["phrases"]}).label == "hints"
    game = whole.stage("monolingual", {"method": "game"})
    assert (game.back_translation, game.num_samples, game.real_share, game.final_real_share) == ("sample", 2, 0.4, 0.2)


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("dsl", ""),
        ("dsl", "--paper_form --budget 0.3 --control --dropout 0.25 --gradient_accumulation_steps 8 --bf16 false"),
        ("dsl", "--round_trip --control --optim adafactor --lm_steps 0 --warmup_steps 0.1 --metrics chrf ter"),
        ("dsl", "--arch gru --preset base --no_fast_paths --dual.max_grad_norm 2"),
        ("semi", "--method game --real_share 0.5 --control --max_tokens_per_batch 99"),
    ],
)
def test_a_plan_comes_back_from_its_yaml_and_its_json(command, flags, write):
    first = plan(flags, command, monolingual=MONO, languages=("en", "no"))
    again = plan(f"--config {write('plan.yaml', first.as_yaml())}", command, monolingual=MONO, languages=("en", "no"))
    assert again.entries == first.entries
    assert make_plan(first.defaults.flags, first.defaults.statistics, first.entries).stages == first.stages


def test_a_flag_comes_before_a_pinned_number_and_that_before_a_default(write):
    path = write("plan.yaml", "stages:\n- {name: dual, max_steps: 50, learning_rate: 1e-4}\n- {name: control}\n")
    pinned = plan(f"--config {path} --max_steps 60")
    assert pinned.dual == plan("--max_steps 60 --learning_rate 1e-4").dual
    assert pinned.stages["control"].learning_rate == 1e-4


@pytest.mark.parametrize(
    ("stage", "flags", "message"),
    [
        ({"name": "dual", "steps": 1}, "", "dual has no steps"),
        ({"name": "duel"}, "", "no stage duel"),
        ({"name": "dual", "max_steps": "many"}, "", "max.steps: invalid int value: 'many'"),
        ({"name": "dual"}, "--monolingual.max_steps 3", "no stage monolingual"),
        ({"name": "dual", "dropout": 2}, "", "dropout must be"),
        ({"name": "control", "max_steps": 1}, "", "the same max_steps"),
        ({"name": "dual"}, "--budget 2", "--budget would not change them"),
        ({"max_steps": 1}, "", "its own `name`"),
        ({"name": "dual"}, "--d_model 30", "no multiple of --attention_heads 4"),
    ],
)
def test_a_mistake_in_a_plan_is_named(stage, flags, message, write):
    with pytest.raises(InputError, match=message):
        plan(f"--config {write('plan.yaml', yaml.safe_dump({'stages': [stage]}))} {flags}")


def test_language_models_are_short_unless_a_loss_needs_them():
    short, long = (plan(flags, pairs=60_000).stages["lm-en"] for flags in ("", "--lambda_xy 0.1"))
    assert short.max_steps == 800 < long.max_steps
