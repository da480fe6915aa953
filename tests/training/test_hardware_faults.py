"""What goes wrong only on other hardware or under a scheduler, shown on a CPU."""

import copy
import os
import random
import signal
import sys
from contextlib import nullcontext
from unittest import mock

import pytest
import torch
from builders import PAIRS, SHORT, new_pair, new_trainer, python, same_weights, succeed, train
from transformers import BertConfig, BertTokenizer, EncoderDecoderConfig, EncoderDecoderModel, TrainerCallback

from hf_dual import DualModel, DualTrainingArguments, stages
from hf_dual.data.batching import Batcher
from hf_dual.models.fast.graphs import Replay
from hf_dual.models.fast.packing import PackedRows, PackedStep
from hf_dual.runtime import hardware, workers
from hf_dual.training import checkpoints


@pytest.fixture
def without_graphs():
    """Recording then just runs the module, and a replay does nothing."""
    nothing = {
        name: mock.MagicMock() for name in ("Stream", "CUDAGraph", "current_stream", "get_rng_state", "set_rng_state")
    }
    with mock.patch.multiple(
        torch.cuda, **nothing, stream=lambda _: nullcontext(), graph=lambda *_, **__: nullcontext()
    ):
        yield


@pytest.mark.filterwarnings("ignore:.*CUDA")
@pytest.mark.parametrize("kind", ["one model", "unused embeddings"])
def test_recording_leaves_the_weights_in_place_and_gives_their_gradients(without_graphs, kind):
    pair = new_pair().train()
    directions = [pair.xy, pair.xy if kind == "one model" else pair.yx]
    if kind == "unused embeddings":
        pair.forward_model.model.shared = copy.deepcopy(pair.forward_model.model.shared)
    rows, inputs = PackedRows(directions, False, False), (torch.randint(3, 200, (2, 3, 1, 8)), torch.tensor(8))
    weights = [weight for weight in rows.parameters() if weight.requires_grad]
    expected = torch.autograd.grad(rows(*inputs).sum(), weights, allow_unused=True)

    replay = Replay(rows)
    with mock.patch("torch.zeros_like", torch.ones_like):  # the recorded gradient is then that of the sum
        replay(*inputs).sum().backward()
    assert all(a is b for a, b in zip(weights, (one for one in rows.parameters() if one.requires_grad), strict=True))
    assert any(one is None for one in expected) is (kind == "unused embeddings")
    torch.testing.assert_close([weight.grad for weight in weights], list(expected))


def test_the_packed_step_has_a_deterministic_form():
    pair = new_pair().train()
    batches = pair.collate(pair.encode(SHORT))
    torch.use_deterministic_algorithms(True)
    try:
        packed = PackedStep(pair.directions, 400)(batches)["xy"].log_p
    finally:
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(packed, pair(**batches)["xy"].log_p)


def test_fp16_from_the_launcher_gets_an_optimiser_whose_steps_can_be_skipped(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "fp16")
    args = DualTrainingArguments(str(tmp_path), use_cpu=True)
    assert args.is_fp16 and not args.fp16
    monkeypatch.delenv("ACCELERATE_MIXED_PRECISION")
    for is_fp16 in (False, True):
        monkeypatch.setattr(DualTrainingArguments, "is_fp16", is_fp16)
        trainer = new_trainer(new_pair(), tmp_path, muon=True, optim="adamw_torch_fused")
        assert trainer.optimizer_cls_and_kwargs[1]["fused"] is not is_fp16


def test_a_cpu_without_onednn_is_not_given_bf16(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"bf16": True})
    for has_kernels in (True, False):
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda has=has_kernels: has)
        assert hardware.computes_in_bf16(torch.device("cpu")) is has_kernels


KILLED_WORKER = """
import os, time
from hf_dual.runtime import workers
try:
    with workers.allowed(2):
        list(workers.ahead(lambda item: os.kill(os.getpid(), 9) if item else time.sleep(1000), [0, 1]))
except OSError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has workers")
def test_a_killed_worker_ends_the_program_but_a_schedulers_signal_ends_no_worker():
    assert "A worker process was killed" in python("-c", KILLED_WORKER)
    with workers.allowed(2):
        assert list(workers.ahead(lambda item: os.kill(os.getpid(), signal.SIGTERM) or item, range(4))) == [0, 1, 2, 3]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has workers")
def test_resuming_at_an_epochs_end_prepares_the_augmentation_before_any_fork():
    made_in = []

    def augment(rows, rng: random.Random):
        made_in[:] = made_in or [os.getpid()]
        return [(made_in[0], row) for row in rows]

    batcher = Batcher(list(range(4)), list, lambda example: [1], 2)
    batcher.augmentations, batcher.works_ahead, batcher.batches_in_pools = [augment], True, [[2]]
    with workers.allowed(2):
        batches = batcher.after(2)
        assert {pid for _ in range(6) for pid, _ in next(batches)} == {os.getpid()}


def test_checkpoints_also_go_by_time_and_only_the_latest_stays(tmp_path, monkeypatch):
    class Killed(TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            if state.global_step == 4:
                raise MemoryError

    options = {"max_steps": 6, "save_strategy": "steps", "save_steps": 1000, "optim": "adamw_torch"}
    whole = train(new_pair(dropout=0.1), tmp_path / "whole", PAIRS[:60], **options).model
    monkeypatch.setattr(checkpoints, "_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "_TIMES_ITS_COST", 0)
    with pytest.raises(MemoryError):
        train(new_pair(dropout=0.1), tmp_path / "cut", PAIRS[:60], callbacks=[Killed()], **options)
    assert [path.name for path in (tmp_path / "cut").iterdir()] == ["checkpoint-3"]
    trainer = new_trainer(new_pair(dropout=0.1), tmp_path / "cut", PAIRS[:60], **options)
    trainer.train(resume_from_checkpoint=True)
    assert same_weights(trainer.model, whole)


def test_the_default_arguments_have_no_duality_term(tmp_path):
    args = DualTrainingArguments(str(tmp_path))
    assert (args.lambda_xy, args.lambda_yx, args.vocabulary_share) == (0, 0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("is_trained", [False, True])
def test_two_berts_as_one_encoder_decoder_train_and_translate(tmp_path, corpus, is_trained):
    words = sorted({word for pair in PAIRS for text in pair for word in text.replace(".", " .").split()})
    vocabulary = {token: id_ for id_, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    tokenizer = BertTokenizer(vocab=vocabulary, do_lower_case=False)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    halves = (BertConfig(vocab_size=len(vocabulary), max_position_embeddings=64, **sizes) for _ in "ab")
    model = EncoderDecoderModel(EncoderDecoderConfig.from_encoder_decoder_configs(*halves))
    model.config.decoder_start_token_id, model.config.pad_token_id = tokenizer.cls_token_id, tokenizer.pad_token_id
    model.encoder.embeddings.LayerNorm.weight.data += 0.1 * is_trained
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "bert")
    (tmp_path / "bert/generation_config.json").unlink()

    flags = [*corpus, "--forward_model", tmp_path / "bert", "--backward_model", tmp_path / "bert", "--num_beams", 2]
    assert stages.start(list(map(str, [*flags, "--output_dir", tmp_path / "plan"]))).plan.dual.learning_rate == (
        5e-5 if is_trained else 2e-3
    )
    succeed("dsl", *flags, "--max_steps", 2, "--lm_steps", 1)
    pair = DualModel.from_pretrained(tmp_path / "out")
    assert pair.xy.encode_targets(["Der Hund."])[0][-1] == pair.xy.eos == tokenizer.sep_token_id
    assert pair.xy.max_length == 64 and succeed("translate", tmp_path / "out", "--to", "de", stdin="The dog.")
