import json
import re

import pytest
import sentencepiece
import torch
from builders import ENGLISH, GERMAN, PAIRS, ROOT, hf_dual, same_weights, train
from children import command, succeed_in_children
from pretrained import multilingual, opus_mt
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_dual import DualModel, InputError
from hf_dual.decoding.decoder import translate
from hf_dual.models.tags import find_tag
from hf_dual.text.translator import LineTranslator

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Recommended")]

LANGUAGES = {"source_lang": "en", "target_lang": "de"}
TAGS = {
    "m2m100": ("en", "de"),
    "nllb": ("eng_Latn", "deu_Latn"),
    "mbart": ("en_XX", "de_DE"),
    "mbart50": ("en_XX", "de_DE"),
}


@pytest.fixture(scope="module")
def opus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("opus")
    return opus_mt(folder / "en-de", ENGLISH, GERMAN), opus_mt(folder / "de-en", GERMAN, ENGLISH)


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    return {family: multilingual(tmp_path_factory.mktemp("models") / family, family) for family in TAGS}


def stock_log_p(model, tokenizer, source, target, tag=None):
    """From the model's own shifting of the tokenizer's own labels, less the tag, which is given and not predicted."""
    inputs = tokenizer(source, text_target=target, return_tensors="pt")
    labels = inputs["labels"][0]
    log_probs = model.eval()(**inputs).logits[0].log_softmax(-1)[range(len(labels)), labels]
    return log_probs[labels != tag].sum().item() if tag else log_probs.sum().item()


def before_and_after_reloading(pair, folder):
    yield pair
    train(pair, folder, lambda_xy=0, lambda_yx=0, optim="adamw_torch", max_steps=2).save_model()
    loaded = DualModel.from_pretrained(folder)
    assert loaded.score(PAIRS[:3]) == [pytest.approx(scores, abs=1e-4) for scores in pair.score(PAIRS[:3])]
    yield loaded


def test_opus_mt_splits_a_target_with_its_target_model(opus, tmp_path):
    def ids(folder, side, text):
        vocab = json.loads((folder / "vocab.json").read_text())
        pieces = sentencepiece.SentencePieceProcessor(model_file=str(folder / f"{side}.spm")).encode(text, out_type=str)
        return [vocab.get(piece, vocab["<unk>"]) for piece in pieces] + [0]

    (x, y), (there, back) = PAIRS[0], opus
    assert ids(there, "source", y) != ids(there, "target", y) != ids(back, "source", y)
    for pair in before_and_after_reloading(DualModel.from_models(there, back, **LANGUAGES), tmp_path):
        expected = (ids(there, "source", x), ids(there, "target", y), ids(back, "source", y), ids(back, "target", x))
        assert pair.encode([(x, y)]) == [(*expected, None, None)]
        (scores,) = pair.score([(x, y)])
        assert scores["log_p_y_given_x"] == pytest.approx(stock_log_p(pair.xy.model, pair.xy.tokenizer, x, y), abs=1e-3)
        assert scores["log_p_x_given_y"] == pytest.approx(stock_log_p(pair.yx.model, pair.yx.tokenizer, y, x), abs=1e-3)


@pytest.mark.parametrize("family", TAGS)
def test_a_multilingual_model_gets_its_tags(family, checkpoints, tmp_path):
    folder = checkpoints[family]
    shared = AutoTokenizer.from_pretrained(folder)
    models = [(AutoModelForSeq2SeqLM.from_pretrained(folder), shared) for _ in range(2)]
    for pair in before_and_after_reloading(DualModel.from_models(*models, **LANGUAGES), tmp_path):
        for direction, tags, lang, (x, y) in [
            (pair.xy, TAGS[family], "de", PAIRS[0]),
            (pair.yx, TAGS[family][::-1], "en", PAIRS[0][::-1]),
        ]:
            tokenizer = AutoTokenizer.from_pretrained(folder, src_lang=tags[0], tgt_lang=tags[1])
            tag = tokenizer.convert_tokens_to_ids(f"__{tags[1]}__" if family == "m2m100" else tags[1])
            assert tag != tokenizer.unk_token_id and direction.encode_sources([x]) == [tokenizer(x).input_ids]
            expected = stock_log_p(direction.model, tokenizer, x, y, tag)
            assert direction.score([(x, y), PAIRS[1]])[0] == pytest.approx(expected, abs=1e-3)

            inputs = tokenizer(x, return_tensors="pt")
            prompt = [tag] if family == "mbart" else [2, tag]
            output = direction.model.generate(**inputs, max_new_tokens=4, forced_eos_token_id=None)[0].tolist()
            assert output[: len(prompt)] == prompt
            ((best,),) = translate(pair, [x], lang, num_beams=1)
            assert best.text.startswith(tokenizer.decode(output[len(prompt) :], skip_special_tokens=True).strip())
            assert tokenizer.convert_ids_to_tokens(tag) not in best.text
    plain = AutoTokenizer.from_pretrained(tmp_path / "de-en")
    assert (plain.src_lang, plain.tgt_lang) == TAGS[family][::-1]


@pytest.mark.parametrize(
    ("family", "language", "tag"),
    [
        ("nllb", "zh", "zho_Hans"),
        ("nllb", "zh-TW", "zho_Hant"),
        ("nllb", "ar", "arb_Arab"),
        ("nllb", "pt-BR", "por_Latn"),
        ("nllb", "ace_Arab", "ace_Arab"),
        ("nllb", "fa", "pes_Arab"),
        ("nllb", "pes", "pes_Arab"),
        ("nllb", "prs", "prs_Arab"),
        ("nllb", "no", "nob_Latn"),
        ("nllb", "nn", "nno_Latn"),
        ("nllb", "ps", "pbt_Arab"),
        ("nllb", "twi", "twi_Latn"),
        ("nllb", "sr", "srp_Cyrl"),
        ("nllb", "ks-Deva", "kas_Deva"),
        ("m2m100", "nob", "no"),
        ("mbart50", "zh", "zh_CN"),
        ("m2m100", "deu_Latn", "de"),
    ],
)
def test_a_language_code_finds_its_tag(family, language, tag, checkpoints):
    assert find_tag(AutoTokenizer.from_pretrained(checkpoints[family]), language, family) == tag


@pytest.mark.parametrize(("language", "message"), [("sr-Latn", "srp_Cyrl"), ("hi-Latn", "hin_Deva"), ("tlh", "no tag")])
def test_a_language_or_script_that_the_model_lacks_is_refused_briefly(language, message, checkpoints):
    with pytest.raises(InputError, match=message) as refusal:
        find_tag(AutoTokenizer.from_pretrained(checkpoints["nllb"]), language, "nllb")
    assert len(str(refusal.value)) < 200


def test_an_opus_prefix_must_be_a_token_of_the_model(opus, tmp_path, caplog):
    several = opus_mt(tmp_path / "en-gem", ENGLISH, GERMAN, [">>deu<<", ">>nld<<"])
    DualModel.from_models(several, opus[1], **LANGUAGES, forward_prefix=">>deu<< ")
    assert not caplog.text
    with pytest.raises(InputError, match=r"no >>de<< token. Did you mean >>deu<<\?"):
        DualModel.from_models(several, opus[1], **LANGUAGES, forward_prefix=">>de<< ")
    with pytest.raises(InputError, match="Leave the prefix out"):
        DualModel.from_models(*opus, **LANGUAGES, forward_prefix=">>deu<< ")
    with pytest.raises(InputError, match="several target languages"):
        DualModel.from_models(several, opus[1], **LANGUAGES, forward_prefix="Now: ")
    assert DualModel.from_models(several, opus[1], **LANGUAGES, backward_prefix="翻译: ").xy.prefix == ">>deu<< "
    assert "a part becomes <unk>" in caplog.text


def test_tags_can_be_named_and_wrong_ones_are_refused(checkpoints, opus, tmp_path):
    nllb = checkpoints["nllb"]
    DualModel.from_models(nllb, nllb, source_lang="en", target_lang="zh", target_tag="yue_Hant").save_pretrained(
        tmp_path
    )
    assert DualModel.from_pretrained(tmp_path).yx.tokenizer.src_lang == "yue_Hant"
    with pytest.raises(InputError, match=r"no tag for the language 'tlh'.*deu_Latn"):
        DualModel.from_models(nllb, nllb, source_lang="en", target_lang="tlh")
    with pytest.raises(InputError, match="Neither model has language tags"):
        DualModel.from_models(*opus, **LANGUAGES, target_tag="deu")


def test_the_recipe_fine_tunes_two_different_families_at_a_low_rate(opus, checkpoints, corpus, pair_folder, tmp_path):
    models = ["--forward_model", opus[0], "--backward_model", checkpoints["m2m100"]]
    lms = ["--source_lm", pair_folder / "lm-en", "--target_lm", pair_folder / "lm-de"]
    status, _, notes = hf_dual("dsl", *corpus, *models, *lms, "--max_steps", 2, "--num_beams", 2)
    assert status == 0 and "learning rate 5e-05" in notes and "Training warm_start" not in notes
    final, warm = (DualModel.from_pretrained(tmp_path / name) for name in ("out", "out/_stages/warm_start"))
    assert not same_weights(final.xy, warm.xy) and not same_weights(final.yx, warm.yx)
    assert final.config.language_tags == {"de-en": ["de", "en"]}


def test_a_model_that_drops_layers_trains_on_two_processes(checkpoints, corpus, tmp_path):
    model = AutoModelForSeq2SeqLM.from_pretrained(checkpoints["m2m100"], encoder_layerdrop=0.5)
    model.save_pretrained(tmp_path / "model")
    AutoTokenizer.from_pretrained(checkpoints["m2m100"]).save_pretrained(tmp_path / "model")
    flags = ["--forward_model", tmp_path / "model", "--backward_model", tmp_path / "model", "--use_cpu"]
    succeed_in_children(command, "dsl", *corpus, *flags, "--max_steps", 5, "--lm_steps", 1, "--num_beams", 1, count=2)
    assert not torch.equal(
        DualModel.from_pretrained(tmp_path / "out").forward_model.lm_head.weight, model.lm_head.weight
    )


def test_the_readme_reranks_with_two_checkpoints(opus):
    code = re.search(r"## Dual inference with.*?```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert len([line for line in code.splitlines() if line]) <= 5
    for name, folder in zip(("en-de", "de-en"), opus, strict=True):
        code = code.replace(f"Helsinki-NLP/opus-mt-{name}", str(folder))
    *setup, last = code.strip().splitlines()
    exec("\n".join(setup), names := {})
    (best,) = LineTranslator.open(names["model"], "de", alpha=0.6).translate(["The dog sleeps."])
    assert eval(last, names) == [{"translation_text": best.text}]
