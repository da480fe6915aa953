"""A language whose letters, or whose tag, a pretrained model lacks."""

import os
import re

import peft
import pytest
import torch
from builders import PAIRS, ROOT, SHORT, hf_dual, python, succeed, train, write_aligned
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_dual import DualModel, stages
from hf_dual.models.tags import language_ids

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Recommended")]

SORBIAN = [("Der Hund.", "Wěm, zo přiěř."), ("Die Katze.", "Łód ćma dźeń."), ("Ein Kind.", "čěske šćě.")]
LANGUAGES = {"source_lang": "de", "target_lang": "hsb"}
PREFIXES = {"opus": {"forward_prefix": ">>hsb<< ", "backward_prefix": ">>deu<< "}}
NEW_TAGS = {"nllb": "hsb_Latn", "m2m100": "__hsb__", "mbart50": "hsb_XX", "mbart": "hsb_XX", "opus": ">>hsb<<"}


def extended(folder, **options):
    return DualModel.from_model(folder, **LANGUAGES, **PREFIXES.get(folder.name, {}), extend_for=SORBIAN, **options)


@pytest.mark.parametrize("has_adapters", [False, True])
@pytest.mark.parametrize("family", [*NEW_TAGS, "t5", "tied-t5"])
def test_every_letter_is_learnt_saved_and_exported(family, has_adapters, published, tmp_path, monkeypatch):
    pair = extended(published(family), peft_config=peft.LoraConfig(r=2) if has_adapters else None)
    before = pair.xy.base.get_output_embeddings().weight.detach().clone()
    train(pair, tmp_path / "pair", SORBIAN, lambda_xy=0, lambda_yx=0, optim="adamw_torch", max_steps=2).save_model()
    loaded = DualModel.from_pretrained(tmp_path / "pair")
    targets = [y for _, y in SORBIAN]
    assert loaded.xy.decode(loaded.xy.encode_targets(targets)) == targets
    assert loaded.encode(SORBIAN) == pair.encode(SORBIAN)
    assert loaded.score(SORBIAN) == [pytest.approx(row, abs=2e-3) for row in pair.score(SORBIAN)]

    succeed("export", tmp_path / "pair", "--output_dir", tmp_path / "plain")
    monkeypatch.chdir(tmp_path / "plain")
    for direction in pair.directions:
        card = (tmp_path / "plain" / direction.label / "README.md").read_text()
        exec(re.search("```python\n(.*?)```", card, re.S)[1].replace("=100", "=3").replace("...", "Wěm"), names := {})
        assert names["inputs"].input_ids.tolist() == direction.encode_sources(["Wěm"])
        plain = direction.with_model(names["model"], names["tokenizer"])
        assert plain.score(SORBIAN) == pytest.approx(direction.score(SORBIAN), abs=0.01)
    letter = pair.xy.tokenizer.convert_tokens_to_ids("ě")
    assert not AutoModelForSeq2SeqLM.from_pretrained("de-hsb").lm_head.weight[letter].equal(before[letter])


@pytest.mark.parametrize("family", [*NEW_TAGS, "t5"])
def test_what_the_model_knew_stays_as_it_was(family, published):
    prefixes = {"forward_prefix": ">>deu<< ", "backward_prefix": ">>eng<< "} if family == "opus" else {}
    old, new = (
        DualModel.from_model(published(family), source_lang="en", target_lang="de", **prefixes, extend_for=text)
        for text in (None, SORBIAN)
    )
    batches = [pair.xy.collate(pair.xy.encode(SHORT)) for pair in (old, new)]
    logits = [pair.xy.model(**batch).logits for pair, batch in zip((old, new), batches, strict=True)]
    torch.testing.assert_close(logits[0][..., :50], logits[1][..., :50])


@pytest.mark.parametrize("family", NEW_TAGS)
def test_a_new_tag_starts_as_a_related_one(family, published):
    direction = extended(published(family), related_lang="en").xy
    ids, rows = language_ids(direction.tokenizer), direction.model.get_input_embeddings().weight
    new, english = (next(ids[tag] for tag in ids if tag.startswith(start)) for start in ("hsb", "en"))
    assert new == direction.tokenizer.convert_tokens_to_ids(NEW_TAGS[family]) and len(set(ids.values())) == len(ids)
    assert new != english and rows[new].equal(rows[english])


def test_by_default_the_related_language_is_the_one_that_fits_the_pairs_best(published):
    new = extended(published("mbart50")).xy
    scores = {}
    for tag in list(language_ids(new.tokenizer))[:52]:
        new.prompt[1] = language_ids(new.tokenizer)[tag]
        scores[tag] = sum(new.score(SORBIAN))
    new.prompt[1] = language_ids(new.tokenizer)["hsb_XX"]
    assert sum(new.score(SORBIAN)) == pytest.approx(max(scores.values()), abs=0.01) != min(scores.values())


@pytest.mark.parametrize("family", ["nllb", "mbart50"])
def test_a_tag_that_was_added_beforehand_is_found(family, published):
    tokenizer = AutoTokenizer.from_pretrained(published(family))
    tokenizer.add_tokens([NEW_TAGS[family]], special_tokens=True)
    pair = DualModel.from_model((AutoModelForSeq2SeqLM.from_pretrained(published(family)), tokenizer), **LANGUAGES)
    assert pair.xy.prompt[-1] == pair.yx.encode_sources(["a"])[0][0] == len(tokenizer) - 1


def test_the_commands_and_the_trainer_count_unknown_characters(published, tmp_path, caplog):
    languages = ["--source_lang", "de", "--target_lang", "hsb"]
    succeed("assemble", "--model", published("t5"), *languages, "--output_dir", start := tmp_path / "start")
    translating = ["--to", "de", "--num_beams", 1]
    _, out, notes = hf_dual("translate", start, *translating, stdin="ěěr\nř\n")
    assert out == "ěěr\nř\n" and "Check lines 1, 2: words with characters that the model cannot read" in notes
    train(DualModel.from_pretrained(start), tmp_path, [("a", "ěě"), *[("a", "a")] * 30], lambda_xy=0, lambda_yx=0)
    assert "never write 2 characters (ě)" in caplog.text

    data = write_aligned(tmp_path / "data", [(x, "ěř " + y) for x, y in PAIRS[:9]], ("de", "hsb"))
    flags = ["--train", data, "--validation", data, "--max_steps", 1, "--lm_steps", 0, "--num_beams", 1]
    status, _, notes = hf_dual("dsl", "--init_from", start, *flags, "--output_dir", tmp_path / "out")
    assert status == 0 and "18 characters (ě ř) of the training text, so its vocabulary gets 2" in notes
    assert "cannot read" not in hf_dual("translate", tmp_path / "out", *translating, stdin="ěř\n")[2]


def test_the_documented_example_runs(published, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my-nllb").symlink_to(published("nllb"))
    exec(re.search("```python\n(.*?)```", (ROOT / "docs/pretrained.md").read_text(), re.S)[1], {})
    assert DualModel.from_pretrained("my-model/checkpoint-2").xy.tags == ["deu_Latn", "hsb_Latn"]


@pytest.mark.parametrize(("config", "family"), [("nllb-lora", "nllb"), ("llm-lora", "llm")])
def test_the_shipped_configs_start_a_run(config, family, published, tmp_path):
    data = write_aligned(tmp_path / "data", SORBIAN, ("de", "hsb"))
    text = {"train": data, "validation": data, "output_dir": tmp_path / "out", "use_cpu": True} | LANGUAGES
    run = stages.start(["--config", str(ROOT / f"recipes/configs/{config}.yaml")], model=published(family), **text)
    assert stages.initial_pair(run).yx.adapter.peft_config["default"].r == 16


REAL_T5 = """
from huggingface_hub import snapshot_download
try:
    folder = snapshot_download("google/flan-t5-small", allow_patterns=["*.json", "*.safetensors", "README.md"])
except Exception as error:
    print(error)
else:
    print(folder)
"""


@pytest.mark.downloads
def test_the_real_flan_t5_gets_the_sorbian_letters_and_keeps_what_it_knew():
    folder = python("-c", REAL_T5, env=os.environ | {"HF_HUB_OFFLINE": "0"}).strip()
    if not os.path.isdir(folder):
        pytest.skip(f"google/flan-t5-small could not be downloaded: {folder}")
    old, new = (DualModel.from_model(folder, **LANGUAGES, extend_for=text).xy for text in (None, SORBIAN))
    targets, known = [y for _, y in SORBIAN], [("Ein Hund.", "A dog.")]
    assert new.decode(new.encode_targets(targets)) == targets != old.decode(old.encode_targets(targets))
    assert new.score(known) == pytest.approx(old.score(known), rel=0.03)  # the new letters take a little
