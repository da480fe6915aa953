"""Adapters as peft really saves them, and modules that are trained whole."""

import peft
import pytest
import torch
from builders import SHORT, succeed, train
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from hf_dual import DualModel, InputError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

LANGUAGES = {"source_lang": "en", "target_lang": "de"}
STEPS = {"lambda_xy": 0, "lambda_yx": 0, "optim": "adamw_torch", "max_steps": 2, "learning_rate": 0.02}
ROWS = [*SHORT, ("A dog wuff.", "Ein Hund wuff.")]


def load(folder, family):
    kind = AutoModelForCausalLM if family == "llm" else AutoModelForSeq2SeqLM
    return kind.from_pretrained(folder, dtype="float32"), AutoTokenizer.from_pretrained(folder)


def resized_adapter(base, folder, rows, seed=0, **options):
    """Saves one as its author would, and gives the model that they had."""
    model, tokenizer = load(base, base.name)
    torch.manual_seed(seed)
    tokenizer.add_tokens(["wuff"] * (rows > len(tokenizer)))
    model.resize_token_embeddings(rows, mean_resizing=False)
    model.get_input_embeddings().weight.data[-20:].normal_()
    adapter = peft.get_peft_model(
        model, peft.LoraConfig(r=2, init_lora_weights=False, **{"target_modules": ["q_proj"]} | options)
    )
    adapter.save_pretrained(folder, save_embedding_layers=True)
    tokenizer.save_pretrained(folder)
    return adapter.eval(), tokenizer


@pytest.mark.parametrize(
    ("family", "rows", "options"),
    [
        ("nllb", 430, {}),
        ("nllb", 420, {}),
        ("nllb", 400, {}),
        ("llm", 401, {}),
        ("llm", 401, {"modules_to_save": ["embed_tokens", "lm_head"]}),
        ("llm", 401, {"target_modules": ["q_proj", "embed_tokens"]}),
        ("llm", 401, {"trainable_token_indices": [400]}),
    ],
)
def test_the_embeddings_that_an_adapter_holds_are_used_and_kept(family, rows, options, published, tmp_path):
    own = [resized_adapter(published(family), tmp_path / name, rows, seed, **options) for seed, name in enumerate("ab")]
    expected = [pytest.approx(one.score(ROWS), abs=2e-3) for one in DualModel.from_models(*own, **LANGUAGES).directions]
    pair = DualModel.from_models(tmp_path / "a", tmp_path / "b", **LANGUAGES)
    pair.save_pretrained(tmp_path / "pair")
    for one in (pair, DualModel.from_pretrained(tmp_path / "pair")):
        assert [direction.score(ROWS) for direction in one.directions] == expected
    both = DualModel.from_model(tmp_path / "a", **LANGUAGES)
    assert both.xy.base is both.yx.base


def test_a_weight_that_has_no_place_is_not_dropped(published, tmp_path):
    resized_adapter(published("nllb"), tmp_path, 420)
    weights = load_file(path := tmp_path / "adapter_model.safetensors")
    save_file(weights | {"base_model.model.model.encoder.layer_norm.weight": torch.ones(16)}, path)
    with pytest.raises(InputError, match=r"layer_norm\.weight does not fit"):
        DualModel.from_model(tmp_path, **LANGUAGES)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("family", "modules"),
    [
        *((family, names) for family in ("nllb", "t5", "tied-t5") for names in ("lm_head", "shared", "shared lm_head")),
        *(("llm", names) for names in ("lm_head", "embed_tokens", "norm")),
    ],
)
def test_a_module_that_is_trained_whole_learns_and_is_exported(family, modules, dtype, published, tmp_path):
    config = peft.LoraConfig(r=2, modules_to_save=modules.split())
    pair = DualModel.from_model(published(family), **LANGUAGES, peft_config=config, dtype=dtype)
    before = {name: weight.clone() for name, weight in pair.xy.named_parameters() if "modules_to_save" in name}
    train(pair, tmp_path / "pair", **STEPS).save_model()
    assert before and not any(pair.xy.get_parameter(name).equal(weight) for name, weight in before.items())
    assert DualModel.from_pretrained(tmp_path / "pair").xy.score(SHORT) == pytest.approx(pair.xy.score(SHORT), rel=0.01)

    succeed("export", tmp_path / "pair", "--output_dir", tmp_path / "plain")
    exact = DualModel.from_pretrained(tmp_path / "pair", dtype="float32").xy
    plain = exact.with_model(*load(tmp_path / "plain/en-de", family))
    assert plain.score(SHORT) == pytest.approx(exact.score(SHORT), abs=0.01)
