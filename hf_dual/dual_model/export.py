"""The directions of a dual model as models of their own, for programs that have neither hf_dual nor peft."""

import copy
from pathlib import Path

import torch
from huggingface_hub import ModelCardData

from hf_dual.dual_model.ctranslate2_export import export_config, write_export
from hf_dual.dual_model.model import DualModel
from hf_dual.errors import InputError
from hf_dual.models import adapters
from hf_dual.models.config import DualConfig
from hf_dual.models.direction import Direction
from hf_dual.models.gru import is_gru
from hf_dual.models.prompted import SOURCE, PromptedDirection
from hf_dual.models.tags import language_ids, savable
from hf_dual.runtime.files import replacing
from hf_dual.storage.card import origin_metadata
from hf_dual.storage.export_layout import export_entries
from hf_dual.storage.names import CARD_FILE


def export(
    dual_model: DualModel,
    folder: Path,
    dtype: str = "float32",
    ctranslate2: bool = False,
    quantization: str | None = None,
    with_phrases: bool = False,
) -> list[Path]:
    """All of it or nothing. Gives the paths of the plain directions."""
    if any(is_gru(direction.model) for direction in dual_model.directions):
        raise InputError("The GRU is hf_dual's own model, so it cannot be exported. Use it with hf_dual installed.")
    config = export_config(dual_model, with_phrases) if ctranslate2 else None
    names = export_entries(config) if config else dual_model.config.directions
    if taken := [folder / name for name in names if (folder / name).exists()]:
        raise InputError(f"{taken[0]} exists already. Choose another --output_dir.")
    with replacing(folder) as scratch:
        if config:
            write_export(dual_model, config, scratch, quantization)
        for direction in dual_model.directions:
            model = copy.deepcopy(direction.model) if direction.adapter is None else adapters.merged(direction.adapter)
            direction.save_pretrained(scratch / direction.label, model.to(getattr(torch, dtype)))
            (scratch / direction.label / CARD_FILE).write_text(_card(dual_model.config, direction), encoding="utf-8")
    return [folder / name for name in dual_model.config.directions]


def _card(config: DualConfig, direction: Direction) -> str:
    """A folder cannot hold a prefix or a prompt, so its card has the code that gives the model its source."""
    kind, tokenizer, setup = "Seq2SeqLM", direction.tokenizer, ""
    inputs, output = f"{direction.prefix!r} + text" if direction.prefix else "text", "output[0]"
    if isinstance(direction, PromptedDirection):
        kind, output = "CausalLM", "output[0, inputs.input_ids.shape[1] :]"
        inputs = f"{direction.template.rstrip(' ')!r}.replace({SOURCE!r}, text), add_special_tokens=False"
    elif direction.tags and savable(tokenizer).src_lang != tokenizer.src_lang:  # a tag that the class does not know
        place = 0 if tokenizer.prefix_tokens else -1
        setup = f"inputs.input_ids[0, {place}] = {language_ids(tokenizer)[tokenizer.src_lang]}  # its tag\n"
    return f'''---
{ModelCardData(library_name="transformers", pipeline_tag="translation", **origin_metadata(config)).to_yaml()}
---

# A translator from {direction.source_lang} into {direction.target_lang}

```python
from transformers import AutoModelFor{kind}, AutoTokenizer

folder, text = "{direction.label}", "..."
model, tokenizer = AutoModelFor{kind}.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
inputs = tokenizer({inputs}, return_tensors="pt")
{setup}output = model.generate(**inputs, num_beams=4, max_new_tokens=100)
print(tokenizer.decode({output}, skip_special_tokens=True))
```
'''
