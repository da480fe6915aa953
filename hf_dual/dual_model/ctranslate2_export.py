"""Writing a whole model for CTranslate2, as `engines.exported` opens it."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCardData

from hf_dual.data.languages import sample_words
from hf_dual.dual_model.model import DualModel
from hf_dual.engines.conversion import search_settings, write
from hf_dual.engines.exported import ExportedModel
from hf_dual.errors import InputError
from hf_dual.models.direction import Direction
from hf_dual.models.fast.search import altering_settings
from hf_dual.models.prompted import PromptedDirection
from hf_dual.models.scorers import Scorer
from hf_dual.models.tags import savable
from hf_dual.runtime.files import CONFIG_FILE
from hf_dual.storage.card import origin_metadata
from hf_dual.storage.export_layout import ExportConfig, converted_folder
from hf_dual.storage.names import CARD_FILE
from hf_dual.storage.phrases import write_lexicons, write_tables
from hf_dual.text.language import LanguageJudge

logger = logging.getLogger(__name__)

# With the upper bounds of pyproject.toml.
PACKAGES = (
    '"ctranslate2<5" "tokenizers<1" babel beautifulsoup4 filelock "icu4py<2" jinja2 lxml "markdown-it-py<5" '
    'mdit-py-plugins regex "sentencex<2" "simplemma<3" tqdm wrapt xopen'
)
SERVER_PACKAGES = "fastapi fastapi-offline python-multipart uvicorn"
_TABLE_NOTICE = "\nThe folder `_phrases` holds the phrase table, from which the training text can be read.\n"
_PROBES = ["", "A dog , that isn't (12.5%) here .", "Größe  <pad> </s> ½ – “ě” 狗"]


def export_config(model: DualModel, with_phrases: bool = False) -> ExportConfig:
    """Language models go along if they do anything. One that is a direction's own base would double the size."""
    own = model.config
    table_weights = own.table_weights if with_phrases else {}
    tuned = [*own.inference_weights.values(), *own.list_weights.values(), *table_weights.values()]
    has_lms = any(weights.get("lm_weight") for weights in tuned) or bool(LanguageJudge(model, own.target_lang).lms)
    names = "inference_weights", "list_weights", "check_thresholds", "conventions", "rules_off"
    weights = {name: getattr(own, name) for name in names}
    weights |= {"table_weights": table_weights, "has_phrase_table": with_phrases}
    return ExportConfig(
        own.source_lang, own.target_lang, own.num_beams, has_lms, False, model.xy.prefix, model.yx.prefix, **weights
    )


def write_export(model: DualModel, config: ExportConfig, folder: Path, quantization: str | None) -> None:
    scorers = model.scorers if config.has_language_models else model.directions
    for part, scorer in zip(config.directions + config.lm_folders, scorers, strict=False):
        write(scorer, folder / converted_folder(part), quantization, is_export=True)
        savable(scorer.tokenizer).save_pretrained(folder / converted_folder(part))
        config.parts[part] = _settings(scorer)
    config.has_lexicon = write_lexicons(model.directions, folder)
    if config.has_phrase_table:
        write_tables(model.directions, folder)
    (folder / CONFIG_FILE).write_text(json.dumps(asdict(config), ensure_ascii=False) + "\n", encoding="utf-8")
    (folder / CARD_FILE).write_text(_card(model, config), encoding="utf-8")
    _check_tokens(model, ExportedModel(folder))
    for direction in model.directions:
        for setting in altering_settings(direction):
            logger.warning(f"The export searches without the {setting} of {direction.label}, so it may differ there.")


def _settings(scorer: Scorer) -> dict[str, Any]:
    tokenizer = scorer.tokenizer
    settings = {name: getattr(scorer, name) for name in ("eos", "text_eos", "unk", "vocab_size", "max_length")}
    settings["unsplittable"] = scorer.unsplittable
    settings["around"] = {role: _around(scorer, role) for role in ("text", "text_target")}
    special = {
        *tokenizer.all_special_tokens,
        *(token.content for token in tokenizer.added_tokens_decoder.values() if token.special),
    }
    size = tokenizer.backend_tokenizer.get_vocab_size() if tokenizer.is_fast else 0
    tokens = enumerate(tokenizer.convert_ids_to_tokens(list(range(size))))  # some have <unk> twice
    settings["hidden"] = sorted(
        {*tokenizer.all_special_ids, *(id_ for id_, token in tokens if token in special)} - {scorer.unk}
    )
    spaced = scorer.token_ids(["a ."], "text_target", special=False, eos=False)[0]
    settings["cleans_up"] = tokenizer.decode(spaced).endswith("a.")
    files = [name for name in tokenizer.vocab_files_names.values() if name.endswith((".spm", ".model"))]
    settings["pieces"] = None if tokenizer.is_fast else files[:1] + files[-1:]
    if not isinstance(scorer, Direction):
        return settings | {name: getattr(scorer, name) for name in ("start", "is_borrowed")}
    names = (
        "name",
        "label",
        "source_lang",
        "target_lang",
        "prefix",
        "tags",
        "prompt",
        "max_source_length",
        "tokens_per_token",
    )
    settings |= {name: getattr(scorer, name) for name in names} | {"search": search_settings(scorer)}
    if isinstance(scorer, PromptedDirection):
        settings["template"] = scorer.before, scorer.after, scorer.space, scorer.special.pattern
        settings["line_ends"] = scorer.line_ends
    return settings


def _around(scorer: Scorer, role: str) -> tuple[list[int], list[int]]:
    """The tokens that the tokenizer puts before a text, and after it."""
    (bare,), (whole,) = (scorer.tokenize(["a"], role, special) for special in (False, True))
    start = next(at for at in range(len(whole)) if whole[at : at + len(bare)] == bare)
    return whole[:start], whole[start + len(bare) :]


def _check_tokens(model: DualModel, exported: ExportedModel) -> None:
    """A tokenizer class may do anything, so the export must prove that it reads and writes alike."""
    texts = [*_PROBES, *map(sample_words, model.config.languages)]
    rows = list(zip(texts, texts, strict=True))
    for ours, theirs in zip(model.directions, exported.directions, strict=True):
        examples = ours.encode(rows)
        targets = [[id_ for id_ in target if id_ != ours.unk] for _, target in examples]
        written = ([text.split() for text in side.decode(targets)] for side in (ours, theirs))
        _require_equal(ours, (examples, next(written)), (theirs.encode(rows), next(written)))
    for lm, other in zip(model.lms, exported.lms, strict=False):
        _require_equal(lm, *([example.target for example in side.encode(texts)] for side in (lm, other)))


def _require_equal(scorer: Scorer, ours: Any, theirs: Any) -> None:
    if ours != theirs:
        raise InputError(
            f"The tokenizer of {scorer.model_name}, a {type(scorer.tokenizer).__name__}, works only in transformers. "
            "Leave out --ctranslate2."
        )


def _card(model: DualModel, config: ExportConfig) -> str:
    (there, back), packages = config.directions, PACKAGES
    packages += " sentencepiece" * any(part["pieces"] for part in config.parts.values())
    packages += ' "py3langid<0.5"' * (not LanguageJudge(model, config.target_lang).lms)
    return f"""---
{ModelCardData(library_name="ctranslate2", pipeline_tag="translation", **origin_metadata(model.config)).to_yaml()}
---

# A translator between {config.source_lang} and {config.target_lang}

This folder is a model that hf_dual exported for CTranslate2. It needs neither torch nor transformers. With Python 3.11
or later, and with a clone of hf_dual in the place of `HF_DUAL`, install it like this:

```sh
pip install {packages}
pip install {SERVER_PACKAGES}  # only for the server
pip install --no-deps HF_DUAL
```

Then, in this folder, translate a line or a document:

```sh
echo "..." | hf-dual translate . --to {config.target_lang}
hf-dual translate . --to {config.source_lang} --input report.docx --output translated.docx
```

To use it in a browser at http://127.0.0.1:5000, or from any client of LibreTranslate:

```sh
hf-dual serve .
```

`hf-dual check` and `hf-dual rerank` open it too. None of these needs the folders `{there}` and `{back}`, which hold
the directions for plain transformers.
{_TABLE_NOTICE * config.has_phrase_table}"""
