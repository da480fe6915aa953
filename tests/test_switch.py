"""Without the fast paths no tuned code runs, and the results are the same."""

import json
import shutil

import pytest
import torch
from builders import (
    ENGLISH,
    ROOT,
    assert_close_pairs,
    fail,
    python,
    semi_trainer,
    succeed,
    weights,
)
from children import shrink_models

from hf_dual import DualModel, speed


@pytest.fixture
def tuned(monkeypatch):
    """The names of the tuned functions that were asked for."""
    names, twin = set(), speed._twin
    monkeypatch.setattr(speed, "_twin", lambda module, name: names.add(name) or twin(module, name))
    return names


def test_a_recipe_with_dropout_ends_alike(arch, corpus, tuned, tmp_path, monkeypatch):
    shrink_models(monkeypatch.setitem)
    flags = ["--arch", arch, "--lm_steps", 2, "--warm_start_steps", 3, "--max_steps", 4, "--num_beams", 2]
    flags += ["--dropout", 0.3, "--optim", "sgd", "--learning_rate", 0.1, "--load_best_model_at_end", "false"]
    succeed("dsl", *corpus, *flags, "--no_fast_paths", "--output_dir", tmp_path / "plain")
    assert not tuned
    succeed("dsl", *corpus, *flags)
    assert {"forward", "run_halves", "batcher", "tokenize", "score_distinct", "open", "reuse_freed_memory"} <= tuned
    assert_close_pairs(tmp_path / "plain", tmp_path / "out")


@pytest.mark.parametrize("method", ["round-trip", "game"])
def test_monolingual_training_ends_alike(method, pair_folder, tuned, tmp_path):
    plain, fast = (DualModel.from_pretrained(pair_folder) for _ in range(2))
    semi_trainer(plain, tmp_path, method=method, max_steps=3, fast_paths=False).train()
    assert not tuned
    semi_trainer(fast, tmp_path, method=method, max_steps=3).train()
    assert "sample_batch" in tuned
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
    assert not tuned and answers() == (text, pytest.approx(gaps, abs=1e-3)) and "best" in tuned
    assert "is a fast path" in fail(
        "translate", pair_folder, "--to", "de", "--no_fast_paths", "--engine", "ctranslate2"
    )


WITHOUT_THE_FOLDER = """
import sys, hf_dual
pair = hf_dual.DualModel.from_pretrained(sys.argv[1])
assert "hf_dual.fast" not in sys.modules and sys.argv[2] in hf_dual.__file__
args = hf_dual.DualTrainingArguments("out", max_steps=2, learning_rate=0)
hf_dual.DualSeq2SeqTrainer(pair, args, train_dataset=[("The dog.", "Der Hund.")]).train()
print(ascii(pair.xy.generate(sys.argv[3:], num_beams=3)), "hf_dual.fast" in sys.modules)
"""


def test_deleting_the_folder_costs_only_speed(pair_folder, trained, tmp_path):
    shutil.copytree(ROOT / "hf_dual", tmp_path / "hf_dual", ignore=shutil.ignore_patterns("fast"))
    unhooked = "import sys; sys.meta_path[:] = [f for f in sys.meta_path if 'Editable' not in repr(f)]"
    output = python("-c", unhooked + WITHOUT_THE_FOLDER, pair_folder, tmp_path, *ENGLISH[:3], cwd=tmp_path)
    assert output.strip() == f"{trained.xy.generate(ENGLISH[:3], num_beams=3)!a} False"
