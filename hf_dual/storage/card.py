"""The README.md of a saved model."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCardData

from hf_dual.data.languages import parse_tag
from hf_dual.models.config import DualConfig
from hf_dual.storage.names import CARD_FILE, FIGURES_FOLDER

SIGNATURE = "saved by hf_dual"  # by which an upload knows a card that it may add to
PLACEHOLDER = "FOLDER_OR_ID_OF_THIS_PAIR"  # an upload puts the repository's id in its place


# Cards that were saved before version 0.5 have the report's quotations, and their settings may name folders.
_QUOTATIONS = re.compile(
    r"( These are the first\.)?\s*<table>\s*<tr><th>Source</th><th>Plain beam search</th>.*?</table>", re.DOTALL
)
_SETTINGS = re.compile(r"^## Settings\s.*?(?=^## |\Z)", re.DOTALL | re.MULTILINE)
_SETTING = re.compile(r"^(\| (\w+) \| `)(.*)(?=` \|\s*$)", re.MULTILINE)
_FOLDERS = re.compile(r".*[/\\](?=[^/\\])")
_NO_PATHS = ("init_from", "model", "_model", "_lm", "_prefix", "_prompt", "_revision", "_column", "delimiter")


def without_folders(name: str, value: str) -> str:
    """A setting's value, with each path in it cut down to its last part."""
    if name.endswith(_NO_PATHS):
        return value
    with suppress(ValueError, SyntaxError):
        if value.startswith("["):
            return str([_FOLDERS.sub("", item) if isinstance(item, str) else item for item in ast.literal_eval(value)])
    return _FOLDERS.sub("", value)


def publishable(card: str) -> str:
    """Without the sentences and the local folders that a run may have put there. Other text stays as it is."""

    def cleaned(section: re.Match[str]) -> str:
        return _SETTING.sub(lambda row: row[1] + without_folders(row[2], row[3]), section[0])

    return _SETTINGS.sub(cleaned, _QUOTATIONS.sub("", card))


def read_card(folder: Path) -> tuple[str | None, dict[str, bytes]]:
    """The `publishable` card in `folder`, if there is one, and the pictures that it shows, by their paths in it."""
    card = publishable(path.read_text("utf-8", "replace")) if (path := folder / CARD_FILE).is_file() else None
    paths = re.findall(rf"\]\(({FIGURES_FOLDER}/[\w-]+\.png)\)", card or "")
    return card, {name: (folder / name).read_bytes() for name in paths if (folder / name).is_file()}


def write_card(folder: Path, card: str, figures: dict[str, bytes]) -> None:
    for path, content in {CARD_FILE: card.encode(), **figures}.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(content)


def origin_metadata(config: DualConfig, others: Sequence[str] = ()) -> dict[str, Any]:
    """The `base_model` and the `license` of a card. `others` are further Hub ids that went into the dual model."""
    licence = config.licenses[0] if len(config.licenses) == 1 else config.licenses
    bases = list(dict.fromkeys([*config.base_models, *others]))
    return {"base_model": bases or None, "license": licence or None, **config.license_details}


def model_card(config: DualConfig, sections: str = "", **metadata: Any) -> str:
    """`sections` is Markdown, and `metadata` goes to `ModelCardData`."""
    source, target = config.languages
    # The Hub refuses a card whose languages are not bare ISO 639 codes.
    codes = list(dict.fromkeys(tag.language for lang in config.languages if (tag := parse_tag(lang))))
    header = ModelCardData(
        language=codes or None,
        library_name="transformers",
        pipeline_tag="translation",
        tags=["dual-learning", "hf_dual"],
        **metadata | origin_metadata(config, metadata.get("base_model") or []),
    )
    return f"""---
{header.to_yaml()}
---

# {source} ⇄ {target} translation model

A translator for each of the directions {config.directions[0]} and {config.directions[1]}, {SIGNATURE}.

```python
import hf_dual
from transformers import pipeline

translate = pipeline("dual-translation", model="{PLACEHOLDER}")
translate(["..."], tgt_lang="{target}")
```

{sections}

## Papers

- Xia et al., "Dual Supervised Learning", ICML 2017.
- Xia et al., "Dual Inference for Machine Learning", IJCAI 2017.
"""
