"""Without the fast paths no tuned code runs, and the results are the same."""

import json

import pytest
import torch
from builders import (
    ENGLISH,
    assert_close_pairs,
    semi_trainer,
    succeed,
    weights,
)
from children import shrink_models

from hf_dual import DualModel
from hf_dual.engines import conversion
from hf_dual.models import engine
from hf_dual.models.fast import marian, output_layer, prefix_tree, threads
from hf_dual.training import dual

pytestmark = pytest.mark.slow


@pytest.fixture
def tuned(monkeypatch):
    """The names of the tuned functions that have run."""
    names = set()

    def watch(module, name):
        original = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: names.add(name) or original(*args))

    watch(marian, "Decoder")
    watch(output_layer, "log_probs")
    watch(prefix_tree, "score_trees")
    watch(threads, "side_by_side")
    watch(engine, "sample_marian")
    watch(dual, "batcher_with_scores")
    watch(conversion, "_loaded")
    return names


def test_a_recipe_with_dropout_ends_alike(arch, corpus, tuned, tmp_path, monkeypatch):
    shrink_models(monkeypatch.setitem)
    flags = ["--arch", arch, "--lm_steps", 2, "--warm_start_steps", 3, "--max_steps", 4, "--num_beams", 2]
    flags += ["--dropout", 0.3, "--optim", "sgd", "--learning_rate", 0.1, "--load_best_model_at_end", "false"]
    succeed("dsl", *corpus, *flags, "--no_fast_paths", "--output_dir", tmp_path / "plain")
    assert not tuned
    succeed("dsl", *corpus, *flags)
    common = {"log_probs", "score_trees", "side_by_side", "batcher_with_scores"}
    assert tuned == common | (set() if arch == "gru" else {"Decoder", "_loaded"})
    assert_close_pairs(tmp_path / "plain", tmp_path / "out")


@pytest.mark.parametrize("method", ["round-trip", "game"])
def test_monolingual_training_ends_alike(method, pair_folder, tuned, tmp_path):
    plain, fast = (DualModel.from_pretrained(pair_folder) for _ in range(2))
    semi_trainer(plain, tmp_path, method=method, max_steps=3, fast_paths=False).train()
    assert not tuned
    semi_trainer(fast, tmp_path, method=method, max_steps=3).train()
    assert "sample_marian" in tuned
    torch.testing.assert_close(weights(plain), weights(fast), atol=1e-4, rtol=1e-4)


def test_the_commands_answer_alike(pair_folder, data, tuned):
    def answers(*flags):
        text = succeed(
            "translate", pair_folder, "--to", "de", "--lm_weight", 0.1, *flags, stdin="\n".join(ENGLISH[:20])
        )
        return text, [
            json.loads(line)["gap"] for line in succeed("score", pair_folder, "--data", data, *flags).splitlines()
        ]

    text, gaps = answers("--no_fast_paths")
    assert not tuned and answers() == (text, pytest.approx(gaps, abs=1e-3)) and "_loaded" in tuned
