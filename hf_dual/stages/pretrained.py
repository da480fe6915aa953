"""The dual model that the model flags describe, where they name existing models."""

from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from hf_dual.data import mixing
from hf_dual.data.mixing import Rows
from hf_dual.dual_model.assembly import Assembly, Text
from hf_dual.dual_model.model import DualModel
from hf_dual.models import adapters
from hf_dual.models.loading import read_config
from hf_dual.models.opening import Opener
from hf_dual.models.scorers import LanguageModel
from hf_dual.plan.flags import PretrainedSettings

_CHARACTER_ROWS = 1_000_000  # of each text, at most
_PASSED_ON = "forward_prefix backward_prefix forward_prompt backward_prompt source_tag target_tag related_lang"


def assemble(
    settings: PretrainedSettings, languages: Sequence[str], token: str | None = None, text: Text | None = None
) -> DualModel:
    """From `--model`, or from `--forward_model` and `--backward_model`. With `text`, it is to be trained on that."""
    options = {name: getattr(settings, name) for name in _PASSED_ON.split()}
    options["no_chat_template"] = settings.no_chat_template
    options |= {"source_lang": languages[0], "target_lang": languages[1], "token": token, "extend_for": text}
    options |= {"peft_config": _peft_config(settings), "device_map": settings.device_map}
    names = settings.model or settings.forward_model, settings.model or settings.backward_model
    is_frozen = settings.use_peft or all(Opener(token).adapter_folder(str(name)) for name in names)
    options["dtype"] = settings.dtype if is_frozen or text is None else None
    if settings.model:
        return DualModel.from_model(settings.model, **options)
    return DualModel.from_models(str(names[0]), str(names[1]), **options)


def reopen(settings: PretrainedSettings, folder: Path, text: Text | None) -> DualModel:
    """A saved model, to be trained on `text`."""
    is_frozen = settings.use_peft or set((config := read_config(folder)).directions) <= set(config.adapters)
    dtype = settings.dtype if settings.dtype and is_frozen else torch.float32
    saved = DualModel.from_pretrained(folder, dtype=dtype, device_map=settings.device_map)
    directions = Assembly(text).finished(saved.directions, _peft_config(settings))
    for new, old in zip(directions, saved.directions, strict=True):
        new.lexicon, new.phrases = old.lexicon, old.phrases
    model = DualModel(saved.config, *directions).with_language_models(saved.lms)
    model.fingerprints = saved.fingerprints
    return model


def named_language_models(
    settings: PretrainedSettings, languages: Sequence[str], token: str | None = None
) -> dict[str, LanguageModel]:
    """Those of `--source_lm` and `--target_lm`, by language."""
    opener = Opener(token, settings.dtype or torch.float32, settings.device_map)
    named = zip(languages, (settings.source_lm, settings.target_lm), strict=True)
    return {lang: LanguageModel(*opener.open(name, AutoModelForCausalLM, once=True)) for lang, name in named if name}


def training_text(pairs: Rows, monolingual: Sequence[Rows | None]) -> Text:
    def some(rows: Rows | None) -> Any:
        return islice(mixing.shuffled([] if rows is None else rows, "characters"), _CHARACTER_ROWS)

    return Text.of(chain(some(pairs), ((x, "") for x in some(monolingual[0])), (("", y) for y in some(monolingual[1]))))


def _peft_config(settings: PretrainedSettings) -> Any:
    """With trl's defaults."""
    if not settings.use_peft:
        return None
    modules = settings.lora_target_modules
    return adapters.import_peft().LoraConfig(
        r=settings.lora_r or 16,
        lora_alpha=settings.lora_alpha or 32,
        lora_dropout=0.05 if settings.lora_dropout is None else settings.lora_dropout,
        target_modules="all-linear" if modules in ("all-linear", ["all-linear"]) else modules,
        modules_to_save=settings.lora_modules_to_save,
        use_rslora=bool(settings.use_rslora),
        use_dora=bool(settings.use_dora),
    )
