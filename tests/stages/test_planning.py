"""A run's plan on disk and on the terminal, and what a researcher may change in a run."""

import json
from dataclasses import dataclass
from statistics import fmean, stdev
from types import SimpleNamespace

import pytest
import yaml
from builders import PAIRS, SHORT, fail, hf_dual, same_pairs, same_weights, succeed, write_aligned
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_dual import DualModel, DualSeq2SeqTrainer, InputError, stages
from hf_dual.data.grammar import generate_pairs
from hf_dual.training.batch_size import fitted_to_device

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_models")]

QUICK = ["--lm_steps", 1, "--warm_start_steps", 2, "--max_steps", 2, "--num_beams", 1, "--eval_strategy", "no"]


def test_a_dry_run_prints_the_plan_that_a_run_saves_and_takes_back(corpus, tmp_path):
    status, printed, notes = hf_dual("dsl", *corpus, *QUICK, "--dry_run", "--hub_token", "hf_secret")
    assert status == 0 and "Expect 6 steps" in notes and "secret" not in printed and not (tmp_path / "out").exists()
    assert [stage["max_steps"] for stage in yaml.safe_load(printed)["stages"]] == [1, 1, 2, 2]

    succeed("dsl", *corpus, *QUICK)
    saved = tmp_path / "out/plan.yaml"
    assert saved.read_text(encoding="utf-8") == printed
    succeed("dsl", "--config", saved, "--output_dir", tmp_path / "again")
    assert same_pairs(tmp_path / "out", tmp_path / "again")
    for same_plan in (["--config", saved, *corpus], [*corpus, *QUICK, "--lambda_xy", 0]):
        assert "finished already" in hf_dual("dsl", *same_plan)[2]

    saved.write_text(edited := printed.replace("hint_share: 0.6", "hint_share: 0.5  # mine"), encoding="utf-8")
    assert "--dual.hint_share was 0.6 and is now 0.5" in fail("dsl", "--config", saved, *corpus)
    stages.start([*map(str, ["--config", saved, *corpus, "--overwrite_output_dir"])])
    assert (tmp_path / "out/plan.yaml.orig").read_text(encoding="utf-8") == edited


def test_a_trainer_class_does_not_change_the_method_and_no_row_or_log_says_dsl(tmp_path):
    class Empty(DualSeq2SeqTrainer):
        pass

    flags = ["--train", write_aligned(tmp_path / "t", generate_pairs(1100)), "--validation"]
    flags += [write_aligned(tmp_path / "v", SHORT), *QUICK, "--lm_steps", 0]
    status, table, notes = hf_dual("dsl", *flags, "--output_dir", tmp_path / "a")
    assert status == 0 and "| phrases + hints" in table
    assert "dsl" not in (table + notes + (tmp_path / "a/README.md").read_text()).replace(str(tmp_path), "").lower()

    run = stages.start([*map(str, flags), "--output_dir", str(tmp_path / "b")])
    stages.warm_start(run, pair := stages.initial_pair(run))
    assert same_weights(
        stages.train_dual(run, pair, "mine", trainer_class=Empty), DualModel.from_pretrained(tmp_path / "a")
    )


def test_a_large_vocabulary_cuts_the_batch_and_keeps_the_update(corpus):
    run = stages.start([*map(str, corpus), "--r_drop", "0"])
    arguments = fitted_to_device(run.plan.dual, SimpleNamespace(vocab_size=2**20))
    assert (arguments.gradient_accumulation_steps, arguments.max_tokens_per_batch) == (3, 250)


@pytest.mark.parametrize("family", ["t5", "nllb", "llm"])
def test_a_size_and_a_tokenizer_of_ones_own_give_a_plain_marian(family, corpus, published, tmp_path):
    size = ["--d_model", 24, "--ffn_dim", 40, "--attention_heads", 3, "--encoder_layers", 2, "--decoder_layers", 3]
    succeed("dsl", *corpus, *QUICK, *size, "--tokenizer", published(family))
    model, tokenizer = (kind.from_pretrained(tmp_path / "out/en-de") for kind in (AutoModelForSeq2SeqLM, AutoTokenizer))
    names = ["d_model", "decoder_ffn_dim", "encoder_attention_heads", "encoder_layers", "decoder_layers"]
    assert [getattr(model.config, name) for name in names] == size[1::2]
    own = AutoTokenizer.from_pretrained(published(family))(PAIRS[0][0], add_special_tokens=False).input_ids
    assert tokenizer(PAIRS[0][0]).input_ids == [*own, tokenizer.eos_token_id]
    assert tokenizer.pad_token_id == len(tokenizer) - 1
    succeed("translate", tmp_path / "out", "--to", "de", "--engine", "ctranslate2", stdin="The dog.")


def test_seeds_report_the_mean_and_the_gain_over_each_seeds_own_control(corpus, pair_folder, tmp_path):
    flags = ["dsl", *corpus, "--init_from", pair_folder, "--max_steps", 3, "--num_beams", 1, "--lambda_xy", 1]
    flags += ["--learning_rate", 0.01, "--load_best_model_at_end", "false", "--eval_strategy", "no"]
    table = succeed(*flags, "--seeds", 1, 2)
    gains = []
    for seed in (1, 2):
        rows = json.loads((tmp_path / f"out/seed-{seed}/results.json").read_text())["systems"]
        bleu = {row["name"]: fmean(scores["bleu"] for scores in row["scores"].values()) for row in rows}
        gains.append(bleu["DSL"] - bleu["control"])
    assert gains[0] != gains[1] and f"{fmean(gains):+.2f} ± {stdev(gains):.2f}" in table
    assert "finished already" in hf_dual(*flags, "--seed", 2, "--control", "--output_dir", tmp_path / "out/seed-2")[2]
    assert succeed(*flags, "--seeds", 1, 2) == table
    assert "--seed or --seeds" in fail(*flags, "--seeds", 1, "--seed", 1) and "must differ" in fail(
        *flags, "--seeds", 1, 1
    )


def test_a_flag_of_ones_own_is_part_of_the_plan(corpus, pair_folder):
    @dataclass
    class Mine:
        kl_weight: float = 1.0

    def start(*flags):
        return stages.start([*map(str, [*corpus, "--init_from", pair_folder, *flags])], own_flags=Mine)

    run = start("--kl_weight", 2)
    stages.save_stage(run, stages.initial_pair(run), "work")
    assert run.own_flags == Mine(2.0) == start("--config", run.output_dir / "plan.yaml").own_flags
    with pytest.raises(InputError, match=r"--kl_weight was 2.0 and is now 1.0"):
        start()


def test_tensorboards_events_lie_outside_the_checkpoints(corpus, tmp_path):
    succeed("dsl", *corpus, *QUICK, "--report_to", "tensorboard")
    folders = {path.parent.relative_to(tmp_path / "out").as_posix() for path in tmp_path.rglob("events.out.*")}
    assert folders == {"_logs/lm-en", "_logs/lm-de", "_logs/warm_start", "_logs/phrases + hints"}
