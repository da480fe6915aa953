"""`hf-dual export`."""

import logging
from pathlib import Path

from hf_dual.cli.flags import Export
from hf_dual.dual_model.export import export
from hf_dual.dual_model.model import DualModel
from hf_dual.errors import InputError
from hf_dual.storage import copies
from hf_dual.storage.outputs import check_output

logger = logging.getLogger(__name__)


def run(flags: Export) -> None:
    for flag in ("quantization", "with_phrases"):
        if getattr(flags, flag) and not flags.ctranslate2:
            raise InputError(f"--{flag} goes with --ctranslate2.")
    model = DualModel.from_pretrained(flags.model, revision=flags.revision, dtype="float32")
    folder = Path(flags.output_dir).expanduser()
    check_output("--output_dir", folder / model.xy.label, [flags.model])
    if flags.with_phrases and not model.xy.phrases:
        raise InputError(f"{flags.model} has no phrase table. Leave out --with_phrases.")
    folders = export(model, folder, flags.dtype, flags.ctranslate2, flags.quantization, flags.with_phrases)
    rows, has_table = copies.rows_of(model.results), bool(model.config.table_weights and model.xy.phrases)
    if not flags.ctranslate2:
        logger.info(f"Wrote {', '.join(map(str, folders))}. The README.md of a direction shows how to use it.")
        if has_table or model.config.inference_weights:
            logger.warning(
                f"A direction by itself has only plain beam search. {copies.comparison(rows, is_plain=True)}"
            )
        return
    logger.info(f"Wrote {folder}, which translate, check and serve open as a dual model. Its README.md shows how.")
    if has_table and not flags.with_phrases:
        logger.warning(
            "The phrase table quotes the training text, so the export goes without it, unless you give "
            f"--with_phrases. {copies.comparison(rows)}"
        )
