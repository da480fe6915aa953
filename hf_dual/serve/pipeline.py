"""`pipeline("dual-translation")`."""

import copy
import os
from collections.abc import Iterable, Iterator, Sized
from functools import cached_property
from typing import Any

from transformers import Pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from hf_dual.check.checker import DualChecker
from hf_dual.check.confidence import checker_for, records
from hf_dual.data.mixing import chunks
from hf_dual.data.text import SURROGATE
from hf_dual.dual_model.model import DualModel
from hf_dual.errors import InputError
from hf_dual.text.doubts import warn_of_doubts
from hf_dual.text.resources import files_of
from hf_dual.text.translator import LineTranslation, LineTranslator

TASK = "dual-translation"
_WEIGHTS = ("alpha", "lm_weight", "length_bonus")
_SEARCH = ("num_beams", *_WEIGHTS, "no_dual", "n_best", "batch_size", "engine", "compute_type")
_OPTIONS = ("tgt_lang", "src_lang", *_SEARCH, "no_split", "protect", "glossary", "memory", "confidence")
_CHUNK = 1024  # lines that are sorted by length together


class DualTranslationPipeline(Pipeline):
    """Translates either way with a dual model. Options may be given when the pipeline is made or when it is called.

    tgt_lang, src_lang: either one chooses the direction; with neither it is the dual model's source to its target.
    num_beams:          the beam size; by default the dual model's own.
    alpha, lm_weight, length_bonus: the weights of dual inference; by default the tuned ones.
    engine, compute_type: "auto", "transformers" or "ctranslate2"; and for the last, "float32" or "int8".
    no_dual:            True for plain beam search.
    n_best:             give a list of up to so many hypotheses for each input, with their scores.
    batch_size:         most sentences decoded at once; by default a token budget decides.
    no_split:           True to translate each input as one sentence.
    protect:            a regular expression, or a list of them, for further text that must come through unchanged.
    glossary, memory:   terms to use, and translations to reuse: each a file, a dict or a list of pairs.
    confidence:         True to give each input the checker's scores and flags.

    A string or a list gives a list with one entry for each input, in order; an iterator gives an iterator.
    """

    _load_tokenizer = _load_processor = _load_image_processor = _load_video_processor = False
    _load_feature_extractor = False

    @cached_property
    def _aids(self) -> dict[tuple[str, str], tuple[Any, Any]]:
        return {}

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        options.pop("local_files_only", None)  # `pipeline` passes it on after loading
        if unknown := sorted(set(options) - set(_OPTIONS)):
            raise InputError(f"The {TASK} pipeline has no option {unknown[0]}. It takes {', '.join(_OPTIONS)}.")
        return {}, options, {}

    def __call__(self, inputs: str | Iterable[str], **options: Any) -> Any:
        """Batches by itself: stock batching hands one sentence's second hypothesis to the next sentence."""
        _, given, _ = self._sanitize_parameters(**options)
        defaults = {"batch_size": self._batch_size, **self._forward_params}
        languages = ("tgt_lang", "src_lang")
        for names, rivals in ((languages, languages), (("alpha", "no_dual"), _WEIGHTS), (_WEIGHTS, ("no_dual",))):
            if given.keys() & names:
                defaults = {name: value for name, value in defaults.items() if name not in rivals}
        if isinstance(inputs, dict):
            raise InputError("The pipeline translates a string or a list of strings, not a dict.")
        results = self._stream([inputs] if isinstance(inputs, str) else inputs, defaults | given)
        return list(results) if isinstance(inputs, Sized) else results

    def _stream(self, inputs: Iterable[str], options: dict[str, Any]) -> Iterator[Any]:
        is_checked = options.pop("confidence", False)
        translator = self._translator(**options)
        checker = checker_for(translator) if is_checked else None
        for number, texts in enumerate(chunks(inputs, _CHUNK)):
            results = self._forward(self.preprocess(texts), translator)
            warn_of_doubts(enumerate((result.doubts for result in results), start=number * _CHUNK + 1), "input")
            yield from self.postprocess(results, translator, checker, options.get("n_best"))

    def preprocess(self, texts: list[str]) -> list[str]:
        for text in texts:
            if not isinstance(text, str) or SURROGATE.search(text):
                raise InputError(f"The pipeline translates strings of valid Unicode, but one input is {text!r}.")
        return texts

    def _forward(self, texts: list[str], translator: LineTranslator) -> list[LineTranslation]:
        return translator.translate(texts)

    def _translator(
        self,
        tgt_lang: str | None = None,
        src_lang: str | None = None,
        no_dual: bool = False,
        no_split: bool = False,
        **options: Any,
    ) -> LineTranslator:
        config = self.model.config
        if src_lang is not None:
            other = self.model.translators(src_lang)[0].source_lang
            if tgt_lang is not None and config.direction(tgt_lang) != config.direction(other):
                raise InputError(f"src_lang and tgt_lang are both {src_lang!r}.")
            tgt_lang = other
        tgt_lang = tgt_lang or config.target_lang
        # A glossary or a memory is read once for each direction, and again only if it has changed.
        read = self._aids
        versions = {name: _version(options[name]) for name in ("glossary", "memory") if options.get(name) is not None}
        for name, version in versions.items():
            if (known := read.get((name, config.direction(tgt_lang)))) and known[0] == version:
                options[name] = known[1]
        translator = LineTranslator.open(self.model, tgt_lang, no_split, dual=not no_dual, **options)
        for name, version in versions.items():
            read[name, config.direction(tgt_lang)] = version, getattr(translator, name)
        return translator

    def postprocess(
        self,
        results: list[LineTranslation],
        translator: LineTranslator,
        checker: DualChecker | None,
        n_best: int | None,
    ) -> list[Any]:
        return records(translator, results, checker, n_best is not None)

    def save_pretrained(self, save_directory: str | os.PathLike[str]) -> None:
        """Saves the dual model. The stock method would add `custom_pipelines`, after which the folder does not load."""
        self.model.save_pretrained(save_directory)

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        return self.model.push_to_hub(repo_id, **options)


def _version(data: Any) -> Any:
    """Something that stays equal for as long as the data does."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data), [(path, path.stat().st_mtime_ns, path.stat().st_size) for path in files_of(data)]
    if isinstance(data, list) and data and isinstance(data[0], str | os.PathLike):
        return list(map(_version, data))
    return copy.copy(data) if isinstance(data, dict | list) else data


PIPELINE_REGISTRY.register_pipeline(TASK, pipeline_class=DualTranslationPipeline, pt_model=DualModel, type="text")
