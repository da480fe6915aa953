import copy

import pytest
import torch
from builders import ENGLISH, PAIRS, ROOT, new_pair, python, semi_trainer, succeed, train, weights
from transformers import TrainerCallback

from hf_dual import DualModel
from hf_dual.errors import NonFiniteLossError
from hf_dual.inference.translation import translate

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


def batches(pair, *sizes):
    return [
        {name: {key: t.cuda() for key, t in batch.items()} for name, batch in pair.collate(pair.encode(rows)).items()}
        for rows in (PAIRS[size : 2 * size] for size in sizes)
    ]


def loss_and_gradients(pair, inputs, bf16=False):
    with torch.autocast("cuda", torch.bfloat16, enabled=bf16):
        outputs = torch.stack([torch.stack(pair(**one)[way]) for one in inputs for way in ("xy", "yx")])
    scales = torch.linspace(-1, 2, outputs.numel(), device="cuda").view_as(outputs)
    gradients = torch.autograd.grad(outputs, [p for p in pair.parameters() if p.requires_grad], scales)
    return outputs.detach(), torch.cat([gradient.flatten() for gradient in gradients])


@pytest.mark.parametrize("bf16", [False, True])
def test_graphs_give_the_plain_loss_and_gradients_for_changing_shapes_and_weights(arch, bf16):
    graphed, plain = (new_pair(arch, width=32).cuda().train() for _ in range(2))
    with graphed._using_cuda_graphs():
        for batch in batches(plain, 7, 30, 5, 29, 7):
            for inputs in ([batch], [batch, batch]):  # the second pass comes before the first one's backward pass
                results = [loss_and_gradients(graphed, inputs, bf16), loss_and_gradients(plain, inputs)]
                for ours, truth in zip(*results, strict=True):
                    assert (ours - truth).norm() < (5e-2 if bf16 else 2e-3) * truth.norm()
            with torch.no_grad():
                for parameter in (*graphed.parameters(), *plain.parameters()):
                    parameter *= 1.05
        assert 1 < len(graphed._graphs.graphs) < 5


def test_dropout_in_a_graph_is_new_in_each_step_and_follows_the_seed(arch):
    pair = new_pair(arch, dropout=0.3).cuda().train()
    with pair._using_cuda_graphs():
        runs = []
        for _ in range(2):  # only the first records
            torch.manual_seed(0)
            runs.append([loss_and_gradients(pair, batches(pair, 7))[0] for _ in range(2)])
    torch.testing.assert_close(*runs)
    assert not torch.allclose(*runs[0])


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
