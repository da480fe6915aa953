"""A model can write every target that it is trained on."""

import base64
import json
import shutil

import peft
import pytest
from builders import PAIRS, SHORT, hf_dual, new_trainer, succeed, train, write_aligned
from sentencepiece import SentencePieceNormalizer, sentencepiece_model_pb2
from transformers import AutoTokenizer

from hf_dual import DualModel, InputError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Recommended")]

LANGUAGES = {"source_lang": "en", "target_lang": "de"}
TARGETS = ["می\u200cخواهم", "ශ්\u200dරී ලංකා", "12 m² ½ …", "你好，你是谁？", "น้ำ"]
ROWS = [("A dog.", target) for target in TARGETS]


def normalising(folder, tmp_path):
    """With SentencePiece's usual rules, which the published tokenizers have."""
    folder = shutil.copytree(folder, tmp_path / "base")
    if (path := folder / "tokenizer.json").exists():
        spec = SentencePieceNormalizer(rule_name="nmt_nfkc").serialized_normalizer_spec()
        rules = base64.b64encode(sentencepiece_model_pb2.NormalizerSpec.FromString(spec).precompiled_charsmap).decode()
        normaliser = {"normalizer": {"type": "Precompiled", "precompiled_charsmap": rules}}
        path.write_text(json.dumps(json.loads(path.read_text()) | normaliser))
    return folder


@pytest.mark.parametrize("family", ["t5", "nllb", "mbart50", "m2m100", "opus"])
def test_targets_survive_the_normaliser_also_in_plain_transformers(family, published, tmp_path):
    base = normalising(published(family), tmp_path)
    before = DualModel.from_model(base, **LANGUAGES).xy
    assert before.encode_targets(["a\u200cm"]) == before.encode_targets(["a m"])
    DualModel.from_model(base, **LANGUAGES, extend_for=ROWS).save_pretrained(tmp_path / "pair")
    after, plain = (
        DualModel.from_pretrained(tmp_path / "pair").xy,
        AutoTokenizer.from_pretrained(tmp_path / "pair/en-de"),
    )
    assert after.decode(after.encode_targets(TARGETS)) == TARGETS
    assert plain.batch_decode(plain(text_target=TARGETS, add_special_tokens=False).input_ids) == TARGETS
    assert after.encode_targets(["ａ\u00a0m"]) == after.encode_targets(["a m"])  # the other rules stay


@pytest.mark.parametrize("family", ["t5", "m2m100"])
def test_an_adapter_keeps_what_it_has_learnt_when_an_update_brings_new_letters(family, published, tmp_path):
    old = [*PAIRS[:8], ("A dog.", "Wěm.")]
    pair = DualModel.from_model(published(family), **LANGUAGES, peft_config=peft.LoraConfig(r=2), extend_for=old)
    train(pair, tmp_path / "old", old, lambda_xy=0, lambda_yx=0, optim="adamw_torch", max_steps=3).save_model()
    text = [
        "--train",
        write_aligned(tmp_path / "new", [("A cat.", "Łód.")]),
        "--validation",
        write_aligned(tmp_path / "val", SHORT),
    ]
    succeed(
        "dsl",
        "--init_from",
        tmp_path / "old",
        *text,
        "--max_steps",
        0,
        "--num_beams",
        1,
        "--output_dir",
        tmp_path / "out",
    )
    new = DualModel.from_pretrained(tmp_path / "out").xy
    assert new.decode(new.encode_targets(["Łód wěm."])) == ["Łód wěm."]

    def logits(direction):
        inputs = direction.collate(direction.encode(old[-1:]))
        return (
            direction.eval()
            .model(**inputs)
            .logits.gather(2, inputs["labels"].clamp(min=0)[..., None])
            .flatten()
            .tolist()
        )

    assert logits(new) == pytest.approx(logits(pair.xy), abs=1e-4)


def test_a_trainer_refuses_to_teach_unknown_tokens(published, tmp_path):
    with pytest.raises(InputError, match=r"can never write .* extend_for"):
        new_trainer(DualModel.from_model(published("t5"), **LANGUAGES), tmp_path, ROWS, lambda_xy=0, lambda_yx=0)


@pytest.mark.parametrize("command", ["score", "check --to de", "evaluate --num_beams 1", "rerank --to de"])
def test_every_command_names_the_characters_that_it_cannot_read(command, published, tmp_path, write):
    DualModel.from_model(published("t5"), **LANGUAGES).save_pretrained(tmp_path / "pair")
    path = write("d.jsonl", json.dumps({"en": "A dog.", "de": "Łd.", "source": "A dog.", "candidates": ["Łd."]}))
    name, *flags = command.split()
    status, _, notes = hf_dual(name, tmp_path / "pair", *flags, "--input" if name == "rerank" else "--data", path)
    assert status == 0 and "de-en does not know 1 character (Ł)" in notes


@pytest.mark.parametrize("family", ["t5", "llm"])
def test_a_token_without_an_embedding_is_named(family, published, tmp_path):
    folder = shutil.copytree(published(family), tmp_path / "base")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens([f"wuff{number}" for number in range(9)])
    tokenizer.save_pretrained(folder)
    pair = DualModel.from_model(folder, **LANGUAGES)
    assert pair.xy.score(SHORT)
    with pytest.raises(InputError, match="no embedding for the token 'wuff8'"):
        pair.xy.score([("A wuff8.", "Ein Hund.")])
