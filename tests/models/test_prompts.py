"""How each family is told what to translate into, and how long it may write."""

import json
import shutil

import pytest
import torch
import transformers
from builders import SHORT, succeed, train
from peft import LoraConfig
from transformers import AutoTokenizer, GenerationConfig
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES as M2M100
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB

from hf_dual import DualModel, InputError
from hf_dual.data.languages import english_name
from hf_dual.models.tags import choose_tag

LANGUAGES = {"source_lang": "en", "target_lang": "de"}
LLAMA_2 = (
    "{% for turn in messages %}{% if turn.role == 'user' %}<s>[INST] {{ turn.content }} [/INST]"
    "{% else %} {{ turn.content }} </s>{% endif %}{% endfor %}"
)
TRANSLATE_GEMMA = (
    "{% for turn in messages %}{% if turn.role == 'user' %}"
    "{% if turn.content is string %}{{ raise_exception('Give one item') }}{% endif %}{% set item = turn.content[0] %}"
    "<|start|>{{ item.source_lang_code }}>{{ item.target_lang_code }}: {{ item.text }}<|end|><|start|>\n"
    "{% else %}{{ turn.content }}<|end|>{% endif %}{% endfor %}"
)


@pytest.fixture
def changed(published, tmp_path):
    def changed(family, name, **entries):
        path = shutil.copytree(published(family), tmp_path / "base") / name
        path.write_text(json.dumps(json.loads(path.read_text()) | entries))
        return path.parent

    return changed


def with_template(published, template):
    tokenizer = AutoTokenizer.from_pretrained(published("llm"))
    tokenizer.chat_template = template
    return transformers.AutoModelForCausalLM.from_pretrained(published("llm"), dtype="float32"), tokenizer


def test_madlad_and_opus_get_their_target_tokens(published):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(published("t5"))
    tokenizer = AutoTokenizer.from_pretrained(published("t5"))
    tokenizer.add_tokens(["<2de>", "<2en>", "<2zh>", "<2zh_Hant>"])
    model.resize_token_embeddings(len(tokenizer))
    for source, languages, expected in [
        ((model, tokenizer), ("en", "de"), ("<2de> ", "<2en> ")),
        ((model, tokenizer), ("zh", "zh-Hant"), ("<2zh_Hant> ", "<2zh> ")),
        (published("opus"), ("en", "de"), (">>deu<< ", ">>eng<< ")),
    ]:
        named = dict(zip(LANGUAGES, languages, strict=True))
        for pair in (DualModel.from_model(source, **named), DualModel.from_models(source, source, **named)):
            assert (pair.config.forward_prefix, pair.config.backward_prefix) == expected
    with pytest.raises(InputError, match="no token for the target language 'fr'"):
        DualModel.from_model((model, tokenizer), source_lang="en", target_lang="fr")


@pytest.mark.parametrize(
    ("code", "name"),
    [
        *(("zh-Hant", "Chinese (Traditional)"), ("pt-BR", "Portuguese (Brazil)"), ("sr_Latn", "Serbian (Latin)")),
        *(("deu_Latn", "German"), ("de_DE", "German (Germany)"), ("en_XX", "English"), ("src", "src")),
    ],
)
def test_a_name_keeps_the_script_and_the_region(code, name):
    assert english_name(code) == name


def test_two_varieties_get_two_prompts_but_t5_keeps_the_prefixes_that_it_has_learnt(published, changed):
    varieties = {"source_lang": "pt-PT", "target_lang": "pt-BR"}
    assert "Portuguese (Brazil):" in DualModel.from_model(published("t5"), **varieties).xy.prefix
    assert "into Portuguese (Portugal)" in DualModel.from_model(published("llm"), **varieties).yx.template
    folder = changed(
        "t5", "config.json", task_specific_params={"en_de": {"prefix": (learnt := "translate English to German: ")}}
    )
    assert DualModel.from_model(folder, source_lang="en-US", target_lang="de-DE").xy.prefix == learnt


def test_every_tag_of_nllb_is_found_by_its_code_and_m2m100s_by_the_standard_one():
    codes = [tag[:3] for tag in NLLB]
    assert all(choose_tag(NLLB, tag[:3], "NLLB") == tag for tag in NLLB if codes.count(tag[:3]) == 1)
    assert [choose_tag(M2M100["m2m100"], code, "M2M100") for code in ("nso", "ns", "pbt")] == ["ns", "ns", "ps"]


@pytest.mark.parametrize("template", [LLAMA_2, TRANSLATE_GEMMA])
def test_a_target_is_tokenised_as_in_the_whole_chat(template, published):
    model, tokenizer = with_template(published, template)
    direction = DualModel.from_model((model, tokenizer), **LANGUAGES).xy
    (example,) = direction.encode([("A dog.", "Der Hund.")])
    ending = "[/INST] Der Hund.</s>" if template == LLAMA_2 else "en>de: A dog.<|end|><|start|>\nDer Hund.<|end|>"
    assert tokenizer.decode(example.source + example.target).endswith(ending)


@pytest.mark.parametrize(
    ("template", "prompt", "options"),
    [
        (TRANSLATE_GEMMA, "{source} =", {}),
        (LLAMA_2, "<|start|>{source} =", {}),
        (LLAMA_2, "{source} =", {"no_chat_template": True}),
    ],
)
def test_a_chat_template_can_be_bypassed(template, prompt, options, published, tmp_path):
    prompts = {"forward_prompt": prompt, "backward_prompt": prompt}
    DualModel.from_model(with_template(published, template), **LANGUAGES, **prompts, **options).save_pretrained(
        tmp_path
    )
    direction = DualModel.from_pretrained(tmp_path).xy
    (example,) = direction.encode([("A dog.", "Der Hund.")])
    assert (
        direction.tokenizer.decode(example.source + example.target[:-1])
        == prompt.format(source="A dog.") + " Der Hund."
    )


def test_sampling_settings_are_dropped_and_every_eos_is_kept(changed, tmp_path):
    sampling = {"do_sample": True, "min_p": 0.1, "typical_p": 0.9, "epsilon_cutoff": 0.01, "eta_cutoff": 0.01}
    pair = DualModel.from_model(changed("llm", "generation_config.json", **sampling, eos_token_id=[1, 2]), **LANGUAGES)
    pair.save_pretrained(tmp_path / "pair")
    succeed("export", tmp_path / "pair", "--output_dir", tmp_path / "plain")
    assert GenerationConfig.from_pretrained(tmp_path / "plain/en-de").eos_token_id == [1, 2, 3]
    pair.forward_model.lm_head.register_forward_hook(lambda _, __, logits: logits.index_fill(-1, torch.tensor(2), 99))
    (beam,) = pair.xy.engine.search(pair.xy.encode_sources(["A dog."]), 1)
    assert len(beam[0].ids) == 2


def test_a_script_that_is_spelt_out_in_bytes_has_room(published):
    burmese = "ခွေးသည် ဥယျာဉ်ထဲတွင် အိပ်နေသည်။"
    direction = DualModel.from_model(published("llm"), source_lang="en", target_lang="my").xy
    (example,) = direction.encode([("The dog sleeps in the garden.", burmese)])
    assert direction.length_limit(example.source) >= len(example.target) > 80
    with direction.generating(max_new_tokens=900):
        assert direction.length_limit(example.source) == 900


def test_a_model_with_a_text_config_is_sized_trained_and_exported(published, tmp_path):
    size = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = size | {"vocab_size": 410, "head_dim": 8, "num_key_value_heads": 1, "max_position_embeddings": 2000}
    vision = size | {"image_size": 28, "patch_size": 14}
    config = transformers.Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)
    transformers.Gemma3ForConditionalGeneration(config).save_pretrained(tmp_path / "base")
    AutoTokenizer.from_pretrained(published("llm")).save_pretrained(tmp_path / "base")
    pair = DualModel.from_model(tmp_path / "base", **LANGUAGES, peft_config=LoraConfig(r=2))
    assert (pair.xy.max_length, pair.xy.vocab_size) == (2000, 410)
    train(pair, tmp_path / "pair", lambda_xy=0, lambda_yx=0, learning_rate=1.0).save_model()
    succeed("export", tmp_path / "pair", "--output_dir", tmp_path / "plain")
    plain = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "plain/en-de")
    assert pair.xy.with_model(plain, pair.xy.tokenizer).score(SHORT) == pytest.approx(pair.xy.score(SHORT), abs=0.01)


@pytest.mark.parametrize("code", ["de-DE", "deu", "DE", "deu_Latn"])
def test_the_pipeline_takes_any_code_of_a_language(code, trained):
    translate = transformers.pipeline("dual-translation", model=trained)
    assert (
        translate("A dog.", tgt_lang=code)
        == translate("A dog.", tgt_lang="de")
        == translate("A dog.", src_lang="en-GB")
    )
