"""What the threads of a training on a CPU do."""

import os

import pytest
import torch
from builders import PAIRS, new_pair, new_trainer, python

from hf_dual.models import engine
from hf_dual.models.fast import marian, threads


@pytest.mark.parametrize("count", [1, 2])
def test_both_directions_run_side_by_side_in_bf16(count, monkeypatch):
    model, seen, attend, run = new_pair(dropout=0.1).train(), set(), marian._attend, threads.side_by_side
    monkeypatch.setattr(marian, "_attend", lambda *given: seen.add(given[1][0].dtype) or attend(*given))
    monkeypatch.setattr(threads, "side_by_side", lambda *given: seen.add("side by side") or run(*given))
    torch.set_num_threads(count)
    with torch.autocast("cpu", torch.bfloat16):
        scores = model.with_language_models([])(**model.collate(model.encode(PAIRS[:4])))
    (scores["xy"].log_p + scores["yx"].log_p).sum().backward()
    assert seen == {torch.bfloat16, "side by side"} and model.backward_model.lm_head.weight.grad.any()


def test_validation_during_a_training_has_the_faster_search(trained, tmp_path, monkeypatch):
    calls, search = [], engine.search_marian
    monkeypatch.setattr(engine, "search_marian", lambda *given: calls.append(1) or search(*given))
    new_trainer(trained, tmp_path, eval_dataset=PAIRS[:2], eval_strategy="steps", eval_steps=1).train()
    assert len(calls) == 2


@pytest.mark.parametrize(("given", "spins"), [({}, "1000"), ({"OMP_WAIT_POLICY": "active"}, "None")])
def test_idle_threads_soon_sleep_unless_the_user_has_a_policy(given, spins):
    env = {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"} | given
    assert python("-c", "import hf_dual, os; print(os.environ.get('GOMP_SPINCOUNT'))", env=env).strip() == spins


def test_few_kernels_are_kept_unless_the_user_wants_more():
    names = "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"
    env = {name: value for name, value in os.environ.items() if name not in names} | {names[1]: "2000"}
    assert python("-c", f"import hf_dual, os; print(*map(os.environ.get, {names}))", env=env).split() == ["64", "2000"]
