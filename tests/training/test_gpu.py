import copy
import warnings

import pytest
import torch
from accelerate.utils import send_to_device
from builders import ENGLISH, PAIRS, ROOT, new_pair, python, semi_trainer, succeed, train, weights
from transformers import TrainerCallback

from hf_dual import DualModel, DualSeq2SeqTrainer, stages
from hf_dual.decoding.decoder import translate
from hf_dual.errors import NonFiniteLossError
from hf_dual.models.fast.graphs import Replay
from hf_dual.models.fast.packing import PackedStep

pytestmark = pytest.mark.gpu

FUSED = "adamw_torch_fused"
QUICK = ["--preset", "tiny", "--lm_steps", 20, "--warm_start_steps", 20, "--max_steps", 20, "--num_beams", 2]


def test_scores_and_translations_match_the_cpu(trained):
    scores, ranked = trained.score(PAIRS[:20]), translate(trained, ENGLISH[:20], "de")
    trained.to("cuda")
    assert {lm.model.device.type for lm in trained.lms} == {"cuda"}
    assert trained.score(PAIRS[:20]) == [pytest.approx(row, abs=1e-2) for row in scores]
    assert [best.text for (best,) in translate(trained, ENGLISH[:20], "de")] == [best.text for (best,) in ranked]


def test_an_update_matches_the_cpu(arch, tmp_path):
    on_cpu = weights(train(new_pair(arch), tmp_path).model)
    on_gpu = train(new_pair(arch), tmp_path, use_cpu=False).model
    assert on_gpu.device.type == "cuda"
    torch.testing.assert_close(weights(on_gpu.cpu()), on_cpu, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("muon", [False, True])
def test_recorded_steps_that_accumulate_match_plain_ones(muon, tmp_path, monkeypatch):
    recordings, record = [], Replay._record
    monkeypatch.setattr(Replay, "_record", lambda *given: recordings.append(record(*given)))
    settings = {"max_steps": 4, "gradient_accumulation_steps": 2, "copy_attention": 0.3, "learning_rate": 1e-3}
    plain, recorded = (
        train(new_pair(), tmp_path, PAIRS, use_cpu=False, fast_paths=fast, muon=muon, **settings).model
        for fast in (False, True)
    )
    assert len(recordings) == 1
    torch.testing.assert_close(plain.score(PAIRS[:9]), recorded.score(PAIRS[:9]), atol=0.1 if muon else 0.01, rtol=0)


def test_each_replay_has_its_own_dropout_and_a_second_pass_does_not_spoil_the_first():
    pair = new_pair(dropout=0.3).to("cuda").train()
    pair.packed_step = PackedStep(pair.directions, 400)
    first, second = (send_to_device(pair.collate(pair.encode(rows)), "cuda") for rows in (PAIRS[:5], PAIRS[5:9]))
    weight = pair.forward_model.lm_head.weight

    def gradient(seed, interrupts):
        torch.manual_seed(seed)
        log_p = pair(**first)["xy"].log_p
        if interrupts:
            pair(**second)
        return torch.autograd.grad(log_p.sum(), weight)[0]

    torch.testing.assert_close(gradient(0, True), gradient(0, False), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(gradient(0, False), gradient(1, False), atol=0.01)


def test_a_search_does_not_wait_for_each_token(trained):
    direction = trained.to("cuda").xy
    source = direction.encode_sources([" ".join(ENGLISH[:4])])
    with direction.generating(max_new_tokens=7), warnings.catch_warnings(record=True) as waits:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", "called a synchronizing")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            direction.engine.search(source, 4)
            few, direction.max_new_tokens = len(waits), 2
            direction.engine.search(source, 4)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert 0 < few == len(waits) - few


def test_only_the_pair_in_training_is_on_the_gpu(corpus):
    run = stages.start([*map(str, [*corpus, *QUICK])])
    pair, seen = stages.with_language_models(run, stages.initial_pair(run)), set()

    class Watched(DualSeq2SeqTrainer):
        def compute_loss(self, *args, **kwargs):
            seen.add((pair.device.type, self.model.device.type, self.model.lms[0].device.type))
            return super().compute_loss(*args, **kwargs)

    stages.train_dual(run, pair, "dsl", trainer_class=Watched)
    assert seen == {("cpu", "cuda", "cuda")} and pair.device.type == "cuda"


def test_a_step_does_not_wait_for_the_gpu(arch, tmp_path):
    class Strict(TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            torch.cuda.set_sync_debug_mode("error" if 2 <= state.global_step < 5 else "default")

    try:
        trainer = train(new_pair(arch), tmp_path, callbacks=[Strict()], use_cpu=False, max_steps=6, optim=FUSED)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.state.global_step == 6


def test_nan_is_traced_to_its_step_and_never_saved(tmp_path):
    class Ruin(TrainerCallback):
        def on_step_begin(self, args, state, control, model, **kwargs):
            if state.global_step == 3:
                model.backward_model.model.decoder.layers[0].fc1.weight.data.fill_(torch.nan)

    settings = {"use_cpu": False, "max_steps": 9, "save_strategy": "steps", "save_steps": 6}
    with pytest.raises(NonFiniteLossError, match=r"after 3 steps.*log_p_x_given_y is nan"):
        train(new_pair(), tmp_path, callbacks=[Ruin()], **settings)
    assert not list(tmp_path.glob("checkpoint-*"))


@pytest.mark.parametrize("method", ["round-trip", "game"])
def test_an_update_on_monolingual_text_matches_the_cpu(method, trained, tmp_path):
    pairs = [copy.deepcopy(trained), trained]
    for pair, use_cpu in zip(pairs, (True, False), strict=True):
        semi_trainer(pair, tmp_path, method=method, real_share=0, use_cpu=use_cpu).train()
    torch.testing.assert_close(weights(pairs[1].cpu()), weights(pairs[0]), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("precision", ["--bf16", "--fp16"])
def test_the_recipe_learns_in_mixed_precision_with_activation_checkpointing(precision, arch, corpus, tmp_path):
    succeed("dsl", *corpus, *QUICK, "--arch", arch, precision, "--activation_checkpointing")
    pair = DualModel.from_pretrained(tmp_path / "out")
    (scores,), (example,) = pair.score(PAIRS[:1]), pair.encode(PAIRS[:1])
    uniform = -len(example[1]) * torch.tensor(len(pair.xy.tokenizer)).log().item()
    assert pair.dtype == torch.float32 and scores["log_p_y_given_x"] > uniform + 1


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_two_gpus_match_one(corpus, tmp_path):
    flags = [*corpus, *QUICK, "--dropout", 0, "--optim", "sgd", "--max_tokens_per_batch", 200]
    python("-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, ROOT / "recipes/dsl.py", *flags)
    succeed("dsl", *flags, "--gradient_accumulation_steps", 2, "--output_dir", tmp_path / "one")
    two, one = (DualModel.from_pretrained(tmp_path / name).score(PAIRS[:3]) for name in ("out", "one"))
    assert two == [pytest.approx(scores, abs=0.05) for scores in one]
