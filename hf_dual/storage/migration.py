"""The manifest of a folder that a release before 0.6 saved, or that was copied without its own."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

# All that those releases wrote, with the start of the content where a name alone is no proof.
_IN_FOLDERS = re.compile(
    r"report-figures/(learning-curves|gap|alpha)\.png|_phrases/(xy|yx)-table\.json|(?P<model>[^/]+)/("
    r"(generation_|tokenizer_|adapter_)?config\.json|(adapter_)?model.*\.safetensors(\.index\.json)?|tokenizer\.\w+"
    r"|(special_tokens_map|added_tokens|emoji)\.json|\w*vocab\.(json|txt)|merges\.txt|.*\.(spm|model|tiktoken|codes|jinja))"
)
_SIGNATURES = {
    "README.md": "saved by hf_dual",
    "report.md": "## Scores\n\n|",
    "results.json": '"systems": [',
    "seeds.json": '{\n  "seeds": [',
    "lexicon.json": '{"hf_dual lexicons":',
    "_fingerprints.json": '{"hf_dual fingerprints":',
}


def released_manifest(folder: Path) -> dict[str, str | None]:
    config, state = _json(folder / "config.json"), _json(folder / "_run.json")
    manifest: dict[str, str | None] = {"plan.yaml": state["plan_digest"]} if state.get("plan_digest") else {}
    is_model = config.get("model_type") == "hf_dual"
    for name, signature in _SIGNATURES.items():
        if (folder / name).is_file() and signature in (folder / name).read_text("utf-8", "replace"):
            # A card or a report that has no stored digest may have been edited, and no digest is empty.
            manifest[name] = state.get("documents", {}).get(name, "") if name.endswith(".md") else None
    if is_model or state:
        x, y = ((config if is_model else state.get("flags", {})).get(key) for key in ("source_lang", "target_lang"))
        models = re.compile(rf"{x}-{y}|{y}-{x}|lm-{x}|lm-{y}|frozen-[0-9a-f]+")
        names = (path.relative_to(folder).as_posix() for path in folder.glob("*/*"))
        matches = filter(None, map(_IN_FOLDERS.fullmatch, names))
        manifest |= {match[0]: None for match in matches if not match["model"] or models.fullmatch(match["model"])}
    return manifest | ({"config.json": None} if is_model else {})


def _json(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}
