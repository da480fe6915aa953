"""A decoder-only model as both directions and both language models."""

import json

import pytest
import torch
from builders import ENGLISH, PAIRS, SHORT, fail, same_weights, semi_trainer, succeed, train, write_aligned
from transformers import AutoModelForCausalLM, AutoTokenizer, BertConfig

from hf_dual import DualLogitsProcessor, DualModel

pytestmark = pytest.mark.slow

LANGUAGES = {"source_lang": "en", "target_lang": "de"}
PROMPTS = {"forward_prompt": "In {target_lang}: {source} =", "backward_prompt": "{source}\nEnglish: "}


def stock_log_p(folder, prompt, whole):
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(folder, dtype="float32"),
        AutoTokenizer.from_pretrained(folder),
    )
    ids, given = tokenizer(whole, return_tensors="pt").input_ids, len(tokenizer(prompt).input_ids)
    labels = ids.masked_fill(torch.arange(ids.shape[1]) < given, -100)
    return -model(ids, labels=labels).loss.item() * (ids.shape[1] - given)


@pytest.mark.parametrize(
    ("family", "there", "back", "end"),
    [
        (
            "llm",
            "<|start|>user\nIn German: {} =<|end|>\n<|start|>assistant\n",
            "<|start|>user\n{}\nEnglish: <|end|>\n<|start|>assistant\n",
            "{}<|end|>",
        ),
        ("plain-llm", "In German: {} =", "{}\nEnglish:", " {}</s>"),
    ],
)
def test_one_model_gives_all_four_terms_of_the_sentences_alone(family, there, back, end, published, tmp_path):
    DualModel.from_model(folder := published(family), **LANGUAGES, **PROMPTS).save_pretrained(tmp_path)
    (x, y), scores = PAIRS[0], DualModel.from_pretrained(tmp_path).score(PAIRS[:5])[0]
    expected = {
        "log_p_y_given_x": stock_log_p(folder, there.format(x), there.format(x) + end.format(y)),
        "log_p_x_given_y": stock_log_p(folder, back.format(y), back.format(y) + end.format(x)),
        "log_p_x": stock_log_p(folder, "<s>", f"<s>{x}</s>"),
        "log_p_y": stock_log_p(folder, "<s>", f"<s>{y}</s>"),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=2e-3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["README.md", "_manifest.json", "config.json", "en-de"]


def test_a_sentence_cannot_end_the_turn_or_fill_the_prompt(published):
    direction = DualModel.from_model(published("llm"), **LANGUAGES).xy
    ((source, target),) = direction.encode([("a <|end|> {source} {0}", "b </s> <|end|>")])
    assert source.count(direction.eos) == target.count(direction.eos) == 1 and 1 not in target
    assert "English text into German" in (text := direction.tokenizer.decode(source)) and "{source} {0}" in text


def test_a_translation_does_not_depend_on_its_batch_and_ends_with_its_line(published):
    direction = DualModel.from_model(published("llm"), **LANGUAGES).xy
    together = direction.generate(ENGLISH[:4], 2, max_new_tokens=6)
    assert together == [direction.generate([x], 2, max_new_tokens=6)[0] for x in ENGLISH[:4]]
    (line_break,), (word,) = (direction.tokenizer(text).input_ids for text in "\na")
    wishes = {(line_break,): 100.0, (word,): 50.0}
    assert direction.generate(ENGLISH[:1], sequence_bias=wishes) == ["a"]


def test_training_the_whole_model_leaves_its_language_models_as_they_were(published, tmp_path):
    start, pair = (DualModel.from_model(published("llm"), **LANGUAGES) for _ in range(2))
    train(pair, tmp_path).save_model()
    loaded = DualModel.from_pretrained(tmp_path)
    assert loaded.source_lm is loaded.target_lm and same_weights(loaded.source_lm, start.forward_model)
    assert loaded.forward_model is loaded.backward_model and not same_weights(loaded.xy, start.xy)
    assert all(weight.requires_grad for weight in start.trainable_copy().trainable_copy().parameters())


@pytest.mark.parametrize("method", ["round-trip", "game"])
def test_it_learns_from_monolingual_text(method, published, tmp_path):
    start, pair = (DualModel.from_model(published("llm"), **LANGUAGES) for _ in range(2))
    semi_trainer(
        pair, tmp_path, (["A dog."], ["Ein Hund."]), method=method, real_share=0, generation_batch_size=2
    ).train()
    assert not same_weights(pair.xy, start.xy) and same_weights(pair.source_lm, start.source_lm)


def test_dual_inference_during_the_search_scores_the_translation_without_its_prompt(published):
    pair = DualModel.from_model(published("llm"), **LANGUAGES)
    inputs = pair.xy.collate_sources(pair.xy.encode_sources(["A dog."]))
    processor = DualLogitsProcessor(pair, ["A dog."], "de", alpha=0.0, top_k=1)
    scores = processor(inputs["input_ids"], torch.eye(400)[pair.xy.tokenizer("a").input_ids])
    assert scores.max().item() == pytest.approx(pair.yx.score([("a", "A dog.")])[0], abs=1e-3)


def test_every_command_works_on_an_assembled_pair(published, tmp_path):
    pair, data = tmp_path / "pair", write_aligned(tmp_path / "data", [("A dog.", "Ein Hund."), ("Cats.", "Katzen.")])
    succeed("assemble", "--model", published("llm"), "--num_beams", 2, "--output_dir", pair)
    assert "license: apache-2.0" in (pair / "README.md").read_text()
    assert len(succeed("translate", pair, "--to", "de", "--alpha", 0.5, stdin="A dog.\n\nCats.\n").split("\n")) == 4
    assert "gap" in json.loads(succeed("score", pair, "--data", data, "--dtype", "bfloat16").splitlines()[0])
    assert "BLEU en-de" in succeed("evaluate", pair, "--data", data, "--device_map", "auto")
    succeed("tune", pair, "--data", data)
    assert "already holds a model" in fail("assemble", "--model", published("t5"), "--output_dir", pair)


@pytest.mark.parametrize(
    ("family", "flags", "message"),
    [
        ("llm", ["--forward_prompt", "Translate."], "must hold {source} once"),
        ("llm", ["--backward_prefix", "en: "], "backward_prompt in place of backward_prefix"),
        ("llm", ["--target_tag", "deu_Latn"], "Neither model has language tags"),
        ("t5", ["--forward_prompt", "{source}"], "forward_prefix in place of forward_prompt"),
        ("nllb", ["--target_tag", "hsb_Latn"], "no tag for the language 'hsb_Latn'"),
        ("nllb", ["--related_lang", "cs"], "need none"),
        ("nllb", ["--lora_r", 4], "goes with --use_peft"),
        ("opus", ["--target_lang", "fr"], "no token for the target language"),
        ("bert", [], "writes no text"),
    ],
)
def test_a_mistake_gets_one_message_before_any_training(family, flags, message, published, corpus, tmp_path):
    if family == "bert":
        BertConfig(architectures=["BertForMaskedLM"]).save_pretrained(tmp_path / "bert")
    write_aligned(tmp_path / "train", PAIRS[:100], ("en", "fr")), write_aligned(tmp_path / "val", SHORT, ("en", "fr"))
    model = tmp_path / "bert" if family == "bert" else published(family)
    assert message in fail("assemble", "--model", model, *flags, "--output_dir", tmp_path / "pair")
    assert message in fail("dsl", *corpus, "--model", model, *flags) and not (tmp_path / "out/_checkpoints").exists()
