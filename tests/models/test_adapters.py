"""LoRA: two adapters on one frozen base, their checkpoints, and the plain models that they are exported as."""

import json
import re
import shutil
import signal

import peft
import pytest
import torch
from builders import SHORT, fail, hf_dual, new_trainer, same_pairs, same_weights, size, succeed, train
from children import command, in_children, shrink_models, signal_at, succeed_in_children
from huggingface_hub import ModelCard
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from hf_dual import DualModel, InputError

pytestmark = pytest.mark.slow

LANGUAGES = {"source_lang": "en", "target_lang": "de"}
STEPS = {"lambda_xy": 0, "lambda_yx": 0, "optim": "adamw_torch", "max_steps": 2}
QUICK = ["--use_peft", "--lora_r", 2, "--max_steps", 4, "--num_beams", 1, "--generation_max_length", 4]


def adapted(folder, **options):
    return DualModel.from_model(folder, **LANGUAGES, peft_config=peft.LoraConfig(r=2), **options)


def close(scores):
    return [pytest.approx(row, abs=2e-3) for row in scores]


@pytest.mark.parametrize("family", ["nllb", "mbart", "t5", "llm"])
def test_adapters_train_apart_on_one_frozen_base_and_reload(family, published, tmp_path):
    plain, pair = DualModel.from_model(published(family), **LANGUAGES), adapted(published(family))
    assert pair.score(SHORT) == close(plain.score(SHORT))
    train(pair, tmp_path, **STEPS, activation_checkpointing=True).save_model()
    for one in (pair, pair.trainable_copy(), loaded := DualModel.from_pretrained(tmp_path)):
        frozen = [{w.data_ptr() for w in scorer.parameters() if not w.requires_grad} for scorer in one.scorers]
        assert all(pointers == frozen[0] for pointers in frozen) and same_weights(one.xy.base, plain.xy.model)
    assert loaded.score(SHORT) == close(pair.score(SHORT)) != plain.score(SHORT)
    assert not same_weights(loaded.xy, loaded.yx) and len(list(tmp_path.glob("*/model.safetensors"))) == 1


def test_one_adapter_on_each_of_two_bases_and_a_peft_model_of_ones_own(published, tmp_path):
    own = peft.get_peft_model(AutoModelForSeq2SeqLM.from_pretrained(published("t5")), peft.LoraConfig(r=3))
    pair = DualModel.from_models(own, published("nllb"), **LANGUAGES, peft_config=peft.LoraConfig(r=2))
    train(pair, tmp_path, **STEPS).save_model()
    loaded = DualModel.from_pretrained(tmp_path)
    assert loaded.score(SHORT) == close(pair.score(SHORT)) and len(set(loaded.config.bases.values())) == 2
    assert [one.adapter.peft_config["default"].r for one in loaded.directions] == [3, 2]


def test_a_half_precision_base_keeps_its_size_and_the_adapters_stay_exact(published, tmp_path):
    train(adapted(published("llm"), dtype="bfloat16"), tmp_path, max_steps=2).save_model()
    kinds = {(weight.requires_grad, weight.dtype) for weight in DualModel.from_pretrained(tmp_path).parameters()}
    assert kinds == {(False, torch.bfloat16), (True, torch.float32)}


@pytest.mark.parametrize("family", ["nllb", "t5", "llm"])
def test_an_exported_direction_scores_and_translates_in_plain_transformers(
    family, published, tmp_path, monkeypatch, capsys
):
    pair = train(adapted(published(family)), tmp_path / "pair", **STEPS, learning_rate=0.1).model
    pair.save_pretrained(tmp_path / "pair")
    succeed("export", tmp_path / "pair", "--output_dir", out := tmp_path / "plain")
    assert not list(out.rglob("adapter*")) and "exists already" in fail(
        "export", tmp_path / "pair", "--output_dir", out
    )
    kind = AutoModelForCausalLM if family == "llm" else AutoModelForSeq2SeqLM
    for direction in pair.directions:
        plain = direction.with_model(
            kind.from_pretrained(out / direction.label), AutoTokenizer.from_pretrained(out / direction.label)
        )
        assert plain.score(SHORT) == pytest.approx(direction.score(SHORT), abs=0.01)
    monkeypatch.chdir(out)
    exec(re.search("```python\n(.*?)```", (out / "de-en/README.md").read_text(), re.S)[1], names := {})
    assert names["inputs"].input_ids.tolist() == pair.yx.encode_sources(["..."]) and capsys.readouterr().out


def test_a_run_holds_its_base_once_and_goes_on_exactly(published, corpus, tmp_path):
    flags = ["dsl", *corpus, "--model", published("llm"), *QUICK, "--control", "--save_steps", 2, "--license", "mit"]
    flags += ["--load_best_model_at_end", "false"]
    status, _, notes = hf_dual(*flags, "--output_dir", out := tmp_path / "unbroken")
    assert status == 0 and "learning rate 0.0005" in notes and "Training lm-" not in notes
    (base,) = out.rglob("model.safetensors")
    assert base.parent.parent == out and size(base.parent) < 1.15 * size(published("llm"))
    assert not same_pairs(out / "_checkpoints/dsl/checkpoint-2", out / "_stages/control")
    card = ModelCard.load(out / "README.md").data
    assert (card.license, card.base_model) == ("mit", ["maker/llm"]) and str(tmp_path) not in str(card)
    in_children(signal_at, "dsl 3", signal.SIGKILL, *flags)
    assert "dsl/checkpoint-2." in hf_dual(*flags)[2] and same_pairs(tmp_path / "out", out)

    moved = shutil.move(out / "_stages/control", tmp_path / "a/b/c/d")
    assert f"{base.parent.name}/ is missing. Copy it" in fail("translate", moved, "--to", "de")


def test_the_round_trip_on_two_processes_with_trained_language_models(published, corpus, data, tmp_path):
    mono = ["--source_mono", f"{data}.en", "--target_mono", f"{data}.de", "--round_trip", "--round_trip_steps", 2]
    flags = [*corpus, *mono, "--model", published("nllb"), *QUICK, "--lm_steps", 1, "--use_cpu"]
    succeed_in_children(command, "dsl", *flags, "--load_best_model_at_end", "false", count=2)
    final, before = (DualModel.from_pretrained(tmp_path / name) for name in ("out", "out/_stages/dsl"))
    assert not same_weights(final.xy, before.xy) and not list(
        tmp_path.glob("out/_checkpoints/dsl/**/model.safetensors")
    )


def test_an_adapter_folder_is_a_starting_model(published, tmp_path):
    pair = train(adapted(published("nllb")), tmp_path, **STEPS).model
    pair.save_pretrained(tmp_path / "pair")
    again = DualModel.from_models(tmp_path / "pair/en-de", tmp_path / "pair/de-en", **LANGUAGES)
    assert again.score(SHORT) == close(pair.score(SHORT)) and again.xy.base is again.yx.base

    config = peft.LoraConfig(r=2, init_lora_weights=False)
    theirs = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(published("llm"), dtype="float32"), config)
    theirs.save_pretrained(tmp_path / "theirs")
    both = DualModel.from_model(tmp_path / "theirs", **LANGUAGES)
    assert same_weights(both.xy.model, theirs.get_base_model()) and both.xy.model is not both.yx.model
    assert not same_weights(train(both, tmp_path, **STEPS).model.xy, both.yx)


def test_a_new_pair_replaces_the_old_base_but_not_one_that_a_checkpoint_needs(published, tmp_path):
    adapted(published("t5")).save_pretrained(tmp_path)
    new_trainer(adapted(published("nllb")), tmp_path, **STEPS, save_strategy="steps").train()
    adapted(published("llm")).save_pretrained(tmp_path)
    assert len(list(tmp_path.glob("frozen-*"))) == 2
    assert DualModel.from_pretrained(tmp_path / "checkpoint-2").xy.tags == ["eng_Latn", "deu_Latn"]


def test_a_damaged_pair_is_refused(published, tmp_path):
    adapted(published("t5")).save_pretrained(tmp_path)
    adapted(published("nllb")).save_pretrained(tmp_path / "other")
    shutil.copy(tmp_path / "other/en-de/adapter_model.safetensors", tmp_path / "en-de")
    with pytest.raises(InputError, match="belongs to another base"):
        DualModel.from_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"bases": {"en-de": "../elsewhere"}}))
    with pytest.raises(InputError, match="damaged: its bases"):
        DualModel.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (peft.LoraConfig(target_modules=["nothing"]), "does not fit.*linear layers are.*q_proj"),
        (peft.LoraConfig(bias="all"), "would change the base"),
        (peft.LoraConfig(init_lora_weights="pissa"), "would change the base"),
        (peft.IA3Config(), "give a LoraConfig"),
    ],
)
def test_a_wrong_adapter_is_refused(config, message, published):
    with pytest.raises(InputError, match=message):
        DualModel.from_model(published("nllb"), **LANGUAGES, peft_config=config)


def test_without_a_duality_term_a_run_needs_no_language_models(published, corpus, tmp_path, monkeypatch):
    shrink_models(monkeypatch.setitem)
    succeed("assemble", "--model", published("t5"), "--output_dir", start := tmp_path / "start")
    flags = ["--lm_steps", 0, "--lambda_xy", 0, "--lambda_yx", 0, "--lora_target_modules", "all-linear"]
    succeed("dsl", *corpus, "--init_from", start, *QUICK, *flags)
    pair = DualModel.from_pretrained(tmp_path / "out")
    assert not pair.lms and any("wo.lora_A" in name for name, _ in pair.yx.named_parameters())


def test_an_adapter_on_a_tied_output_layer_is_not_merged_into_the_embedding(published, tmp_path):
    config = peft.LoraConfig(r=2, target_modules=["lm_head"], init_lora_weights=False)
    (pair := DualModel.from_model(published("llm"), **LANGUAGES, peft_config=config)).save_pretrained(tmp_path)
    succeed("export", tmp_path, "--output_dir", tmp_path / "plain")
    plain = pair.xy.with_model(AutoModelForCausalLM.from_pretrained(tmp_path / "plain/en-de"), pair.xy.tokenizer)
    assert plain.score(SHORT) == pytest.approx(pair.xy.score(SHORT), abs=0.01)
