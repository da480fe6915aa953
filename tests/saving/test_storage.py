import json
import shutil

import pytest
import torch
from builders import ENGLISH, GERMAN, PAIRS, new_pair, python, same_weights, train
from safetensors.torch import load_file, save_file

from hf_dual import DualModel, InputError
from hf_dual.decoding.decoder import translate

pytestmark = pytest.mark.slow

SCORE_ELSEWHERE = """
import json, sys
from hf_dual import DualModel
pairs = [tuple(pair) for pair in json.loads(sys.argv[1])]
print(json.dumps([DualModel.from_pretrained(folder).score(pairs) for folder in sys.argv[2:]]))
"""

TRANSLATE_WITHOUT_HF_DUAL = """
import sys
sys.modules["hf_dual"] = None
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(sys.argv[1]), AutoTokenizer.from_pretrained(sys.argv[1])
output = model.generate(**tokenizer(sys.argv[2:], padding=True, return_tensors="pt"))
print(ascii(tokenizer.batch_decode(output, skip_special_tokens=True)))
"""


@pytest.fixture
def folder(pair_folder, tmp_path):
    return shutil.copytree(pair_folder, tmp_path / "pair")


def test_scores_are_equal_in_a_new_process_also_after_fine_tuning_a_loaded_pair(tmp_path):
    expected = {}
    for arch in ("marian", "gru"):
        pair = new_pair(arch, sizes=(600, 400, 300, 500))
        for stage in ("first", "fine-tuned"):
            folder = tmp_path / f"{arch}-{stage}"
            train(pair, folder, max_steps=3, optim="adamw_torch").save_model()
            expected[folder] = pair.score(PAIRS[:5])
            pair = DualModel.from_pretrained(folder)
    loaded = json.loads(python("-c", SCORE_ELSEWHERE, json.dumps(PAIRS[:5]), *expected))
    for scores, wanted in zip(loaded, expected.values(), strict=True):
        assert scores == [pytest.approx(score, abs=1e-4) for score in wanted]


def test_a_marian_direction_works_without_hf_dual(pair_folder, trained):
    expected = [best.text for (best,) in translate(trained, ENGLISH[:4], "de", num_beams=1)]
    assert python("-c", TRANSLATE_WITHOUT_HF_DUAL, pair_folder / "en-de", *ENGLISH[:4]).strip() == ascii(expected)


def test_the_layout_of_a_pair(tmp_path):
    new_pair().save_pretrained(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "_manifest.json",
        "config.json",
        "README.md",
        "en-de",
        "de-en",
        "lm-en",
        "lm-de",
    }
    assert {path.suffix for path in tmp_path.glob("*/*")} == {".json", ".safetensors"}
    assert json.loads((tmp_path / "config.json").read_text())["format_version"] == 1


def test_a_failed_save_leaves_the_old_pair_whole(folder, trained, monkeypatch):
    def full_disk(*args, **kwargs):
        raise OSError("No space left on device")

    before, other = sorted(folder.rglob("*")), new_pair()
    monkeypatch.setattr(other.target_lm, "save_pretrained", full_disk)
    with pytest.raises(OSError, match="No space"):
        other.save_pretrained(folder)
    assert sorted(folder.rglob("*")) == before
    assert same_weights(DualModel.from_pretrained(folder), trained)


def drop_a_weight(folder):
    tensors = load_file(folder / "de-en/model.safetensors")
    del tensors["model.decoder.layers.0.fc1.weight"]
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, folder / "de-en/model.safetensors")


def edit(name, **entries):
    def damage(folder):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | entries))

    return damage


def only_a_pickle(folder):
    torch.save(load_file(folder / "de-en/model.safetensors"), folder / "de-en/pytorch_model.bin")
    (folder / "de-en/model.safetensors").unlink()


def an_index_of_pickles(folder):
    names = dict.fromkeys(load_file(folder / "de-en/model.safetensors"), "pytorch_model.bin")
    (folder / "de-en/model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": names}))
    only_a_pickle(folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_a_weight, "lacks 1 of its weights"),
        (edit("config.json", format_version=99), "format version 99.*Upgrade"),
        (edit("config.json", format_version=None), "damaged: its format version is None"),
        (edit("config.json", beam_size="4"), "damaged: its beam_size"),
        (edit("config.json", inference_weights={"en-de": {"alpha": 7}}), "damaged: its inference_weights"),
        (edit("en-de/config.json", decoder_layers=2), "lacks"),
        (edit("en-de/config.json", decoder_layers=0), "no place for the weight"),
        (edit("en-de/config.json", encoder_ffn_dim=7), "Cannot load the model"),
        (only_a_pickle, "Cannot load the model"),
        (an_index_of_pickles, "safetensors alone"),
        (lambda folder: (folder / "en-de/tokenizer.json").write_text('{"model": 1}'), "Cannot load the tokenizer"),
        (lambda folder: shutil.rmtree(folder / "lm-de"), "lm-de/ is missing"),
        (lambda folder: (folder / "config.json").unlink(), "no finished model"),
        (lambda folder: (folder / "config.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "en-de/model.safetensors").write_bytes(b"cut"), "Cannot load the model"),
        (lambda folder: (folder / "en-de/tokenizer.json").unlink(), "Cannot load the tokenizer"),
        (shutil.rmtree, "no such folder"),
    ],
)
def test_a_damaged_pair_is_refused(folder, damage, message):
    damage(folder)
    with pytest.raises(InputError, match=message):
        DualModel.from_pretrained(folder)


def test_one_direction_is_not_a_pair(pair_folder):
    with pytest.raises(InputError, match="both directions"):
        DualModel.from_pretrained(pair_folder / "en-de")


def test_code_in_a_pair_is_not_run(folder):
    (folder / "en-de/custom_generate").mkdir()
    for name in ("own.py", "custom_generate/generate.py"):
        (folder / "en-de" / name).write_text(f"open({str(folder / 'ran')!r}, 'w')")
    classes = ("AutoConfig", "AutoModelForSeq2SeqLM")
    edit("en-de/config.json", auto_map=dict.fromkeys(classes, "own.Model"))(folder)
    edit("en-de/tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Tokenizer", "own.Tokenizer"]})(folder)
    assert translate(DualModel.from_pretrained(folder), ENGLISH[:1], "de")[0][0].text
    edit("en-de/config.json", model_type="own")(folder)
    with pytest.raises(InputError, match="custom code"):
        DualModel.from_pretrained(folder)
    assert not (folder / "ran").exists()


def test_the_config_of_release_0_1_opens(folder):
    settings = {"model_type": "hf_dual", "format_version": 1, "source_lang": "en", "target_lang": "de"}
    settings |= {"forward_prefix": "", "backward_prefix": "", "has_language_models": True, "preset": "tiny"}
    settings |= {"beam_size": 3, "inference_weights": {"de-en": {"alpha": 0.7}}, "transformers_version": "5.27.1"}
    (folder / "config.json").write_text(json.dumps(settings))
    pair = DualModel.from_pretrained(folder)
    assert len(pair.lms) == 2 and translate(pair, GERMAN[:9], "en") == translate(pair, GERMAN[:9], "en", 3, alpha=0.7)
