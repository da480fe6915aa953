"""Each fast path of training against the plain computation: the same loss, and the same gradients."""

import copy

import peft
import pytest
import torch
from builders import PAIRS, new_pair, new_trainer, plain_lm_log_p, same_weights, tokenizer, train, weights
from torch import nn
from transformers import TrainerCallback

from hf_dual.data.batching import Batcher
from hf_dual.data.mixing import Stream, shuffled
from hf_dual.errors import NonFiniteLossError
from hf_dual.models import adapters
from hf_dual.models.backbones import MarianSize, is_stock_marian
from hf_dual.models.direction import Direction
from hf_dual.models.fast import marian, output_layer

LONG = [(" ".join(x for x, _ in PAIRS[:12]), " ".join(y for _, y in PAIRS[:12])), PAIRS[0]]


def plain(direction, labels, **inputs):
    """From the model's own `forward`."""
    log_probs = direction.model(**inputs, use_cache=True).logits[..., : direction.columns].log_softmax(-1)
    real = labels != -100
    picked = log_probs.gather(2, labels.clamp(min=0)[..., None])[..., 0]
    return (picked * real).sum(1), (log_probs.mean(-1) * real).sum(1)


def assert_same_as_plain(direction, pairs=PAIRS[:6]):
    batch = direction.train().collate(direction.encode(pairs))
    scales = torch.randn(2, len(pairs), generator=torch.Generator().manual_seed(0))
    trained = [parameter for parameter in direction.parameters() if parameter.requires_grad]
    fast, slow = torch.stack(direction(**batch)[:2]), torch.stack(plain(direction, **batch))
    torch.testing.assert_close(fast, slow)
    gradients = [torch.autograd.grad(outputs, trained, scales) for outputs in (fast, slow)]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-4)


def shaken(direction):
    """New models have zero biases and unit norms, which would hide a term that is left out."""
    with torch.no_grad():
        for parameter in direction.parameters():
            parameter += 0.1 * torch.randn_like(parameter) * (parameter.dim() == 1)
    return direction


@pytest.mark.parametrize("pairs", [PAIRS[:6], PAIRS[:1], LONG], ids=["short", "one", "long"])
def test_a_translator_trains_as_its_own_forward_would(arch, pairs):
    direction = shaken(new_pair(arch).xy)
    assert arch == "gru" or is_stock_marian(direction.model)
    assert_same_as_plain(direction, pairs)


@pytest.mark.parametrize("kept", [0, 10**9])
@pytest.mark.parametrize("pairs", [PAIRS[:6], LONG], ids=["short", "long"])
def test_a_marian_in_bf16_has_nearly_the_gradient_of_fp32(pairs, kept, monkeypatch):
    monkeypatch.setitem(output_layer._KEPT_LOGITS, True, kept)
    direction = shaken(new_pair().xy).train()
    batch, trained = direction.collate(direction.encode(pairs)), [p for p in direction.parameters() if p.requires_grad]

    def gradient(in_bf16):
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bf16):
            log_p = direction(**batch).log_p.sum()
        return torch.cat([part.flatten() for part in torch.autograd.grad(log_p, trained)])

    rounded, exact = gradient(True), gradient(False)
    assert 0 < (rounded - exact).norm() < 0.03 * exact.norm()


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Takes the branches that spare a GPU the wait for its host, and runs them on the CPU."""
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)


def test_the_branches_for_a_gpu_give_the_plain_loss_and_gradients(arch, as_on_a_gpu):
    assert_same_as_plain(shaken(new_pair(arch).xy))


def test_the_branches_for_a_gpu_draw_the_same_samples(trained, request):
    sources, seeds = trained.xy.encode_sources([x for x, _ in PAIRS[:24]]), [(number,) for number in range(24)]
    expected = trained.xy.engine.sample(sources, seeds, 1.5)
    request.getfixturevalue("as_on_a_gpu")
    assert trained.xy.engine.sample(sources, seeds, 1.5) == expected


def test_nan_that_is_noticed_late_is_traced_to_its_step_and_never_saved(as_on_a_gpu, tmp_path):
    class Ruin(TrainerCallback):
        def on_step_begin(self, args, state, control, model, **kwargs):
            if state.global_step == 3:
                model.backward_model.model.decoder.layers[0].fc1.weight.data.fill_(torch.nan)

    trainer = new_trainer(new_pair(), tmp_path, callbacks=[Ruin()], max_steps=9, save_strategy="steps", save_steps=6)
    with pytest.raises(NonFiniteLossError, match=r"after 3 steps.*log_p_x_given_y is nan"):
        trainer.train()
    assert trainer.state.global_step == 6 and not list(tmp_path.glob("checkpoint-*"))


def test_the_branches_for_a_gpu_read_no_value_on_the_host(arch, request):
    def waiting_operations():
        pair = new_pair(arch, dropout=0.1).train()
        with torch.profiler.profile() as profile:
            sum(pair.xy(**pair.xy.collate(pair.xy.encode(PAIRS[:6])))[:2]).sum().backward()
        return {event.name for event in profile.events()} & {"aten::item", "aten::nonzero", "aten::masked_select"}

    assert waiting_operations()
    request.getfixturevalue("as_on_a_gpu")
    assert not waiting_operations()


@pytest.mark.parametrize("kept", [0, 15_000, 10**9])
def test_chunks_of_the_output_layer_add_up_whether_kept_or_computed_twice(arch, kept, monkeypatch):
    monkeypatch.setattr(output_layer, "_LEAST_CHUNK_ROWS", 7)
    monkeypatch.setitem(output_layer._CHUNK_LOGITS, True, 1)
    monkeypatch.setitem(output_layer._KEPT_LOGITS, True, kept)
    assert_same_as_plain(shaken(new_pair(arch).xy))


@pytest.mark.parametrize("shift", [0, 40, -50, 100, -200])
def test_the_output_layer_is_right_for_logits_of_any_size(shift):
    generator, targets = torch.Generator().manual_seed(0), torch.arange(20)
    leaves = [torch.randn(shape, generator=generator) for shape in ((20, 4), (300, 4), (300,))]
    leaves[2] += shift
    features, weight, bias = (leaf.requires_grad_() for leaf in leaves)
    fast = output_layer.token_log_probs(features, weight, bias, targets)[0]
    slow = (features @ weight.T + bias).log_softmax(dim=1)[targets, targets]
    results = [(log_p, torch.autograd.grad(log_p.sum(), leaves)) for log_p in (fast, slow)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


def test_the_output_layer_holds_a_bounded_number_of_logits():
    features, weight, sizes = torch.randn(2000, 4, requires_grad=True), torch.randn(20_000, 4), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t, lambda t: t):
        output_layer.token_log_probs(features, weight, None, torch.zeros(2000, dtype=torch.long))
    assert sum(sizes) < 2000 * 20_000 / 2


def test_a_marian_in_the_manner_of_opus_mt_trains_as_its_own_forward_would():
    config = MarianSize(16, 32, 2, 2, 3).build(tokenizer(), 0.0).config
    config.update({"activation_function": "swish", "scale_embedding": False, "decoder_attention_heads": 4})
    direction = Direction(marian.MarianMTModel(config), tokenizer())
    assert is_stock_marian(direction.model) and direction.columns is None
    assert_same_as_plain(shaken(direction))


def test_marian_drops_out_where_its_own_forward_does():
    direction = new_pair(dropout=0.3).xy.train()
    for half in (direction.model.model.encoder, direction.model.model.decoder):
        half.layers[0].activation_dropout = 0.2
    batch, outputs = direction.collate(direction.encode(PAIRS[:6])), []
    for path in (direction, lambda **batch: plain(direction, **batch)):
        torch.manual_seed(0)
        outputs.append(torch.stack(path(**batch)[:2]))
    torch.testing.assert_close(*outputs)


class Doubled(nn.Linear):
    def forward(self, features):
        return 2 * super().forward(features)


def test_a_lora_adapter_gets_the_plain_path():
    direction = new_pair().xy
    config = peft.LoraConfig(target_modules=["q_proj", "fc1", "lm_head"], init_lora_weights=False)
    assert_same_as_plain(direction.with_model(adapters.adapt(direction.model, config), direction.tokenizer))


def test_a_changed_layer_gets_the_plain_path(arch):
    direction = new_pair(arch).xy
    name = "decoder.query" if arch == "gru" else "model.encoder.layers.0.self_attn.v_proj"
    direction.model.get_submodule(name).__class__ = Doubled
    assert_same_as_plain(direction)


def test_a_hook_gets_the_plain_path(arch):
    direction = new_pair(arch).xy
    name = "decoder.cell" if arch == "gru" else "model.decoder.layers.0"
    direction.model.get_submodule(name).register_forward_hook(lambda module, inputs, output: output / 2)
    assert_same_as_plain(direction)


@pytest.mark.parametrize("temperature", [0, 1.5])
def test_marian_draws_the_samples_that_generate_would(trained, temperature):
    for direction in (trained.xy, new_pair().xy):  # the second runs into each sentence's limit
        sources, seeds = direction.encode_sources([x for x, _ in PAIRS[:24]]), [(number,) for number in range(24)]
        direct = direction.engine.sample(sources, seeds, temperature)
        direction.model.register_forward_hook(lambda *args: None)
        assert not is_stock_marian(direction.model)
        assert direct == direction.engine.sample(sources, seeds, temperature)


def count_lm_calls(pair):
    calls = []
    pair.source_lm.transformer.register_forward_hook(lambda *args: calls.append(1))
    return calls


def test_lm_scores_are_computed_once_and_train_as_fresh_ones_do(tmp_path):
    once, always = new_pair(), new_pair()
    calls = count_lm_calls(once), count_lm_calls(always)
    rows, steps = [*PAIRS[:30], ("a " * 600, "b " * 600)], {"max_steps": 12, "max_tokens_per_batch": 200}
    train(once, tmp_path, rows, **steps)
    train(always, tmp_path, Stream(lambda seed: shuffled(rows, seed), len(rows)), **steps)
    assert len(calls[0]) == 1 and len(calls[1]) >= 12
    torch.testing.assert_close(weights(once), weights(always), atol=1e-5, rtol=1e-4)
    assert not same_weights(once, train(new_pair(), tmp_path, rows, lambda_xy=0, lambda_yx=0, **steps).model)


def test_a_stored_lm_score_is_the_plain_one(tmp_path):
    pair = new_pair()
    batch = next(iter(new_trainer(pair, tmp_path, PAIRS[:1], max_steps=2).get_train_dataloader()))
    for lm, name, text in zip(pair.lms, "xy", PAIRS[0], strict=True):
        assert batch[name]["log_p"].item() == pytest.approx(plain_lm_log_p(lm, text), abs=1e-3)


def test_a_training_of_less_than_an_epoch_scores_only_its_own_batches(tmp_path):
    batch = next(iter(new_trainer(new_pair(), tmp_path, PAIRS, max_steps=2).get_train_dataloader()))
    assert "input_ids" in batch["x"]


def test_a_small_corpus_is_tokenised_once_and_batched_by_both_lengths():
    rows, encoded = [(8, target, copy) for target in (2, 7) for copy in range(4)], []

    def encode(some):
        encoded.extend(some)
        return [([0] * source, [0] * target) for source, target, _ in some]

    batches = iter(Batcher(rows, encode, lambda example: [*map(len, example)], max_tokens=32))
    assert all(len({len(target) for _, target in next(batches)}) == 1 for _ in range(6))
    assert sorted(encoded) == rows


def test_the_final_weights_are_the_mean_of_the_last_snapshots(tmp_path):
    snapshots = [weights(train(new_pair(), tmp_path, max_steps=steps).model) for steps in (3, 5, 7)]
    mean = {name: sum(snapshot[name] for snapshot in snapshots) / 3 for name in snapshots[0]}
    settings = {"max_steps": 7, "average_checkpoints": 3, "average_steps": 2, "save_strategy": "steps", "save_steps": 4}
    whole = train(new_pair(), tmp_path, **settings).model
    torch.testing.assert_close(weights(whole), mean, atol=1e-5, rtol=1e-5)
    for step in (4, 7):
        resumed = new_trainer(copy.deepcopy(whole), tmp_path, **settings)
        resumed.train(resume_from_checkpoint=str(tmp_path / f"checkpoint-{step}"))
        assert same_weights(resumed.model, whole)
