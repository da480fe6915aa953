"""Two directions on one model, and weights that are stored once."""

import copy
import os
import shutil

import pytest
import torch
from builders import ENGLISH, GERMAN, PAIRS, new_pair, same_weights, size, succeed, tokenizer, train, weights
from children import shrink_models
from pretrained import multilingual
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_dual import DualModel, InputError

pytestmark = pytest.mark.slow

LANGUAGES = {"source_lang": "en", "target_lang": "de"}


def files(folder, pattern):
    return {path.stat().st_ino for path in folder.glob(pattern)}


@pytest.mark.parametrize("family", ["nllb", "mbart"])
def test_one_multilingual_model_serves_both_directions_and_is_stored_once(family, tmp_path):
    folder = multilingual(tmp_path / family, family)
    model = AutoModelForSeq2SeqLM.from_pretrained(folder)
    shared, apart = (DualModel.from_models(one, one, **LANGUAGES) for one in (model, folder))
    shared.save_pretrained(out := tmp_path / "pair")
    loaded = DualModel.from_pretrained(out)
    assert loaded.forward_model is loaded.backward_model and len(files(out, "*/*.safetensors")) == 1
    for pair in (shared, loaded):
        assert pair.score(PAIRS[:3]) == apart.score(PAIRS[:3])
        assert pair.xy.generate(ENGLISH[:2], 2, max_new_tokens=5) == apart.xy.generate(ENGLISH[:2], 2, max_new_tokens=5)
    assert size(out) < 1.15 * size(folder)
    succeed("export", out, "--output_dir", out := tmp_path / "plain")
    for direction in apart.directions:
        inputs = AutoTokenizer.from_pretrained(out / direction.label)("Hund", return_tensors="pt")
        output = AutoModelForSeq2SeqLM.from_pretrained(out / direction.label).generate(**inputs, max_new_tokens=3)
        assert output[0, : len(direction.prompt)].tolist() == direction.prompt


def test_a_shared_model_takes_the_sum_of_both_directions_updates(arch, tmp_path):
    start, prefixes = new_pair(arch), {"forward_prefix": "de: ", "backward_prefix": "en: "}
    one, first, second = ((copy.deepcopy(start.forward_model), tokenizer()) for _ in range(3))
    shared, apart = (
        train(DualModel.from_models(*models, **LANGUAGES, **prefixes).with_language_models(start.lms), tmp_path).model
        for models in ((one, one), (first, second))
    )
    before, there, back = weights(start.xy), weights(apart.xy), weights(apart.yx)
    expected = {name: there[name] + back[name] - before[name] for name in before}
    torch.testing.assert_close(weights(shared.xy), expected, atol=1e-5, rtol=1e-4)


def test_a_direction_generates_as_its_model_does(trained):
    inputs = trained.yx.tokenizer(GERMAN[:5], padding=True, return_tensors="pt")
    expected = trained.yx.tokenizer.batch_decode(
        trained.backward_model.generate(**inputs, num_beams=3), skip_special_tokens=True
    )
    assert trained.yx.generate(GERMAN[:5], num_beams=3) == expected
    with pytest.raises(InputError, match="at most 512 tokens"):
        trained.yx.generate(["Hund " * 600])


def test_a_run_stores_each_language_model_once_and_each_folder_stands_alone(corpus, tmp_path, monkeypatch):
    shrink_models(monkeypatch.setitem)
    steps = ["--lm_steps", 1, "--warm_start_steps", 1, "--max_steps", 2, "--save_steps", 1, "--save_strategy", "steps"]
    succeed("dsl", *corpus, *steps, "--control", "--num_beams", 1)
    out = tmp_path / "out"
    assert len(list(out.glob("**/lm-en/model.safetensors"))) == 9
    assert len(files(out, "**/lm-en/model.safetensors")) == len(files(out, "**/lm-de/model.safetensors")) == 1
    expected = DualModel.from_pretrained(out).target_lm
    moved = shutil.move(out / "_checkpoints/dsl/checkpoint-2", tmp_path / "moved")
    shutil.rmtree(out)
    assert same_weights(DualModel.from_pretrained(moved).target_lm, expected)


def test_a_language_model_that_has_changed_is_written_again(tmp_path):
    pair = train(new_pair(), tmp_path, max_steps=2, save_strategy="steps", save_steps=1).model
    pair.target_lm.transformer.ln_f.bias.data += 1
    pair.save_pretrained(tmp_path)
    assert [len(files(tmp_path, f"**/lm-{lang}/model.safetensors")) for lang in ("en", "de")] == [1, 2]
    assert same_weights(DualModel.from_pretrained(tmp_path).target_lm, pair.target_lm)
    assert same_weights(DualModel.from_pretrained(tmp_path / "checkpoint-2").target_lm, new_pair().target_lm)


def test_a_file_system_without_links_gets_copies(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError("no links here")

    monkeypatch.setattr(os, "link", refuse)
    pair = train(new_pair(), tmp_path, max_steps=2, save_strategy="steps", save_steps=1).model
    assert all(map(same_weights, DualModel.from_pretrained(tmp_path / "checkpoint-2").scorers, pair.scorers))
