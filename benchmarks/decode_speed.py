"""The time and the BLEU of each way to decode, in one run, on the GPU if there is one.

    python benchmarks/decode_speed.py MODEL --data DATA [--to LANG] [--online] [--eole PYTHON --train DATA] [--json]

A time is from text to text, with the models loaded and converted, and is the best of `--repeats`. Only the
default has the phrase table and the rules of `translate`. The model should be
tuned, and not on DATA. Eole cannot read a Marian, so it first trains a model of the same size and vocabulary.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from eole_peer import Eole
from transformers import MarianMTModel

from hf_dual import DualLogitsProcessor, DualModel
from hf_dual.data.corpus import open_corpus
from hf_dual.data.loading import evaluation_pairs
from hf_dual.data.mixing import chunks
from hf_dual.data.request import Request
from hf_dual.decoding import decoder as decoding
from hf_dual.decoding.ranker import GivenWeights
from hf_dual.evaluation.metrics import BLEU, Output
from hf_dual.models.backbones import MarianSize
from hf_dual.models.direction import Direction
from hf_dual.runtime.console import command
from hf_dual.text.translator import LineTranslator

Decoder = Callable[[list[str]], list[str]]
STOCK, REFERENCE = "stock generate, sorted batches", "dual inference, transformers"


def stock_generate(
    dual_model: DualModel, lang: str, beams: int, batch_size: int, online: bool, sources: list[str], **given: Any
) -> list[str]:
    direction, _ = dual_model.translators(lang)
    model, tokenizer, prefixed = direction.model, direction.tokenizer, [direction.prefix + x for x in sources]
    lengths = [len(ids) for ids in tokenizer(prefixed).input_ids]
    outputs: dict[int, str] = {}
    for batch in chunks(sorted(range(len(sources)), key=lengths.__getitem__), batch_size):
        options: dict[str, Any] = {"num_beams": beams, "max_length": 3 * lengths[batch[-1]] + 11, **given}
        if online:
            options["logits_processor"] = [DualLogitsProcessor(dual_model, [sources[index] for index in batch], lang)]
        inputs = tokenizer([prefixed[index] for index in batch], padding=True, return_tensors="pt").to(model.device)
        texts = tokenizer.batch_decode(model.generate(**inputs, **options), skip_special_tokens=True)
        outputs |= dict(zip(batch, texts, strict=True))
    return [outputs[index].strip() for index in range(len(sources))]


def bare_ctranslate2(direction: Direction, beams: int) -> Decoder:
    """By the stock converter, with the stock stopping rule: the limit for anything built on it."""
    import ctranslate2

    with tempfile.TemporaryDirectory() as folder:
        direction.save_pretrained(Path(folder, "model"))
        converted = ctranslate2.converters.TransformersConverter(f"{folder}/model").convert(f"{folder}/converted")
        threads = torch.get_num_threads()
        model = ctranslate2.Translator(converted, inter_threads=threads, intra_threads=1)
        torch.set_num_threads(threads)  # which loading has changed
    tokenizer = direction.tokenizer

    def decode(sources: list[str]) -> list[str]:
        tokens = [tokenizer.convert_ids_to_tokens(ids) for ids in direction.encode_sources(sources)]
        results = model.translate_batch(tokens, beam_size=beams, max_batch_size=16)
        return [tokenizer.decode(tokenizer.convert_tokens_to_ids(result.hypotheses[0])).strip() for result in results]

    return decode


def with_eole(model: DualModel, direction: Direction, sources: list[str], flags: Any) -> tuple[float, list[str]]:
    config, rows = direction.model.config, evaluation_pairs(open_corpus(flags.train, Request(model.config.languages)))
    heads, layers = config.encoder_attention_heads, (config.encoder_layers, config.decoder_layers)
    size = MarianSize(config.d_model, config.encoder_ffn_dim, heads, *layers)
    with tempfile.TemporaryDirectory() as folder:
        eole = Eole(flags.eole, Path(folder, "eole"), size, config.vocab_size)
        eole.train(direction.encode(direction.oriented(rows)), 64, flags.eole_steps)
        seconds, found = eole.translate(direction.encode_sources(sources), flags.num_beams, flags.batch_size)
    return seconds, direction.decode(found)


def decoders(model: DualModel, lang: str, arguments: argparse.Namespace) -> dict[str, Decoder]:
    def ours(**options: Any) -> Decoder:
        decoder = decoding.Decoder.open(model, lang, arguments.num_beams, **options)
        if options.get("dual", True):
            decoder.ranker = GivenWeights().for_beams(model, lang, has_table=False)
        return lambda sources: [best.text for (best,) in decoder.translate(sources)]

    def default(sources: list[str]) -> list[str]:
        return [line.text for line in translator.translate(sources)]

    translator = LineTranslator.open(model, lang, num_beams=arguments.num_beams)
    direction, _ = model.translators(lang)
    stock = partial(stock_generate, model, lang, arguments.num_beams, arguments.batch_size)
    rows: dict[str, Decoder] = {
        STOCK: partial(stock, False),
        "plain, transformers": ours(engine="transformers", dual=False),
        REFERENCE: ours(engine="transformers"),
        "translate, by default": default,
    }
    if arguments.online:
        del rows["plain, transformers"]
        return rows | {
            "DualLogitsProcessor": partial(stock, True),
            "stock generate, length_penalty 0": partial(stock, False, length_penalty=0.0),
            "DualLogitsProcessor, length_penalty 0": partial(stock, True, length_penalty=0.0),
        }
    if model.device.type == "cpu" and find_spec("ctranslate2") and isinstance(direction.model, MarianMTModel):
        rows |= {
            "bare CTranslate2": bare_ctranslate2(direction, arguments.num_beams),
            "plain, ctranslate2": ours(engine="ctranslate2", dual=False),
            "dual inference, ctranslate2": ours(engine="ctranslate2"),
            "dual inference, ctranslate2 int8": ours(engine="ctranslate2", compute_type="int8"),
        }
    return rows


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--data", metavar="DATA", required=True)
    parser.add_argument("--to", metavar="LANG", help="By default the dual model's target language.")
    parser.add_argument("--num_beams", type=int, default=12)
    rows_at_once = 256 if torch.cuda.is_available() else 16
    parser.add_argument("--batch_size", type=int, default=rows_at_once, help="Sentences in a batch of a peer.")
    parser.add_argument("--eole", metavar="PYTHON", help="Of an environment that has Eole.")
    parser.add_argument("--train", metavar="DATA", help="What Eole learns from.")
    parser.add_argument("--eole_steps", type=int, default=2000)
    parser.add_argument("--sentences", type=int, help="Use only the first so many.")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--online", action="store_true", help="Time DualLogitsProcessor, not CTranslate2.")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args(argv)

    model = DualModel.from_pretrained(arguments.model).to("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cuda.enable_cudnn_sdp(False)  # its planning for each new shape would slow the stock search alone
    pairs = evaluation_pairs(open_corpus(arguments.data, Request(model.config.languages), "test"))[
        : arguments.sentences
    ]
    direction, _ = model.translators(lang := arguments.to or model.config.target_lang)
    sources, references = map(list, zip(*direction.oriented(pairs), strict=True))
    weights = GivenWeights().for_beams(model, lang)

    seconds: dict[str, float] = {}
    outputs = {}
    for name, decode in list(decoders(model, lang, arguments).items()) * arguments.repeats:
        decode(sources[:8])
        started = time.perf_counter()
        outputs[name] = decode(sources)
        seconds[name] = min(time.perf_counter() - started, seconds.get(name, float("inf")))
    if arguments.eole:
        seconds["plain, Eole"], outputs["plain, Eole"] = with_eole(model, direction, sources, arguments)
    rows = [
        {
            "name": name,
            "seconds": round(seconds[name], 2),
            "vs_stock": round(seconds[STOCK] / seconds[name], 2),
            "bleu": round(BLEU.score(Output(lang, [], references, texts)), 2),
            "length": round(sum(map(len, texts)) / sum(map(len, references)), 2),
            # With the row of the same rule that runs on transformers.
            "same_output": sum(map(str.__eq__, texts, outputs[REFERENCE if "dual" in name.lower() else STOCK])),
        }
        for name, texts in outputs.items()
    ]
    setting = {"sentences": len(sources), "to": lang, "threads": torch.get_num_threads(), "weights": weights.stored()}
    if arguments.json:
        print(json.dumps({**setting, "rows": rows}, indent=2))
    else:
        print(setting, "", "| " + " | ".join(rows[0]) + " |", "|---" * len(rows[0]) + "|", sep="\n")
        print(*("| " + " | ".join(map(str, row.values())) + " |" for row in rows), sep="\n")


if __name__ == "__main__":
    main()
