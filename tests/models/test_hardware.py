"""Offloading, half precision and several processes, as far as a CPU can show them."""

import pytest
import torch
from accelerate import dispatch_model
from builders import ENGLISH, PAIRS, new_trainer, train
from children import succeed_in_children

from hf_dual import DualModel, InputError
from hf_dual.decoding.decoder import translate
from hf_dual.models.fast.output_layer import token_log_probs
from hf_dual.training.preparation import check_precision

pytestmark = pytest.mark.slow

LANGUAGES = {"source_lang": "en", "target_lang": "de"}


@pytest.mark.parametrize("offloaded", ["lm_head", "model"])
def test_offloaded_weights_give_the_same_scores_and_translations(offloaded, trained, pair_folder, tmp_path):
    pair = DualModel.from_pretrained(pair_folder)
    for number, scorer in enumerate(pair.scorers):
        model = scorer.model
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
        body = model.base_model_prefix
        places = {
            body: "disk" if offloaded == "model" else "cpu",
            "lm_head": "disk" if offloaded == "lm_head" else "cpu",
        }
        places |= dict.fromkeys(dict(model.named_buffers(recurse=False)), "cpu")
        dispatch_model(model, places, offload_dir=tmp_path / str(number))
    assert pair.score(PAIRS[:40]) == [pytest.approx(row, abs=1e-3) for row in trained.score(PAIRS[:40])]
    ours, expected = ([beam[0].text for beam in translate(one, ENGLISH[:3], "de")] for one in (pair, trained))
    assert ours == expected


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_confident_models_gradient_in_half_precision_is_as_exact_as_torchs(dtype):
    torch.manual_seed(0)
    weight, targets = torch.randn(300, 32).to(dtype), torch.randint(300, (200,))
    features = (0.45 * weight[targets]).to(dtype)

    def gradients(log_probs, dtype):
        inputs = [tensor.to(dtype).requires_grad_() for tensor in (features.clone(), weight.clone())]
        return [gradient.double() for gradient in torch.autograd.grad(log_probs(*inputs).sum(), inputs)]

    def stock(features, weight):
        return (features @ weight.T).float().log_softmax(dim=1).gather(1, targets[:, None])

    ours = gradients(lambda *inputs: token_log_probs(*inputs, None, targets)[0], dtype)
    for own, theirs, exact in zip(ours, gradients(stock, dtype), gradients(stock, torch.float32), strict=True):
        assert (own - exact).norm() < 1.2 * (theirs - exact).norm()


def train_with_layerdrop(base, folder):
    pair = DualModel.from_model(base, **LANGUAGES)
    for half in (pair.forward_model.get_encoder(), pair.forward_model.get_decoder()):
        half.layerdrop = 0.5
    torch.manual_seed(int(torch.distributed.is_initialized()))
    train(pair, folder, PAIRS[:40], lambda_xy=0, lambda_yx=0, max_steps=8, activation_checkpointing=True)


def test_two_processes_train_with_layerdrop_and_activation_checkpointing(published, tmp_path):
    assert len(succeed_in_children(train_with_layerdrop, published("m2m100"), tmp_path, count=2)) == 2


def test_t5_is_not_trained_in_fp16(published, trained, tmp_path):
    check_precision(trained, is_fp16=True)
    with pytest.raises(InputError, match="overflow in fp16"):
        new_trainer(DualModel.from_model(published("t5"), **LANGUAGES), tmp_path, lambda_xy=0, lambda_yx=0, fp16=True)
