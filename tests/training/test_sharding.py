"""FSDP, on two CPU processes."""

import os

import peft
import pytest
from builders import ENGLISH, GERMAN, PAIRS, SHORT, assert_close_pairs, fail, new_pair, new_trainer, semi_trainer
from children import command, succeed_in_children
from transformers import TrainerCallback

from hf_dual import DualModel

pytestmark = pytest.mark.slow

STEPS = {"max_steps": 4, "max_tokens_per_batch": 150, "max_grad_norm": 1, "optim": "adamw_torch", "adam_epsilon": 1e-3}
STEPS |= {"save_strategy": "steps", "save_steps": 2, "eval_strategy": "steps", "eval_steps": 4}


class HalfOfTheState(TrainerCallback):
    def on_step_end(self, args, state, control, model, optimizer, **kwargs):
        held = sum(one["exp_avg"].to_local().numel() for one in optimizer.state.values())
        assert held < 0.6 * model.num_parameters(only_trainable=True)
        assert all(weight.grad is None for weight in model.parameters())


def train(kind, base, folder, is_sharded, checkpoint=None):
    if is_sharded:
        os.environ["ACCELERATE_USE_FSDP"] = "true"  # as `accelerate launch --use_fsdp` does
    pair, config = new_pair(), peft.LoraConfig(r=2) if kind == "adapters" else None
    if kind in ("shared", "adapters"):
        pair = DualModel.from_model(base, source_lang="en", target_lang="de", peft_config=config)
    if kind == "round-trip":
        trainer = semi_trainer(pair, folder, (ENGLISH[:4], GERMAN[:4]), **STEPS | {"eval_strategy": "no"})
    else:
        trainer = new_trainer(pair, folder, PAIRS[:30], SHORT[:3], **STEPS, generation_max_length=4)
    if is_sharded:
        trainer.add_callback(HalfOfTheState())
    trainer.train(resume_from_checkpoint=checkpoint)
    trainer.save_model()


def train_three_ways(kind, base, folder):
    from hf_dual.training import arguments

    train(kind, base, folder / "whole", False)
    arguments._launched_with_fsdp.cache_clear()
    train(kind, base, folder / "sharded", True)
    train(kind, base, folder / "resumed", True, str(folder / "sharded/checkpoint-2"))


@pytest.mark.parametrize("kind", ["two models", "shared", "adapters", "round-trip"])
def test_sharding_changes_no_update_and_resumes(kind, published, tmp_path):
    succeed_in_children(train_three_ways, kind, published("llm"), tmp_path, count=2)
    assert_close_pairs(tmp_path / "sharded", tmp_path / "whole")
    assert_close_pairs(tmp_path / "resumed", tmp_path / "whole")


def test_the_recipe_runs_sharded_in_bf16(published, corpus, tmp_path):
    flags = ["--model", published("m2m100"), "--lm_steps", 1, "--max_steps", 2, "--num_beams", 1, "--control"]
    flags += ["--fsdp", "--bf16", "--activation_checkpointing", "--use_cpu", "--generation_max_length", 4]
    succeed_in_children(command, "dsl", *corpus, *flags, count=2)
    final, start = (DualModel.from_pretrained(tmp_path / name) for name in ("out", "out/_stages/warm_start"))
    assert not final.forward_model.lm_head.weight.equal(start.forward_model.lm_head.weight)


def test_deepspeed_is_refused_when_the_launcher_asks_for_it(corpus, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_DEEPSPEED", "true")
    assert "deepspeed is not supported" in fail("dsl", *corpus)
