"""`hf-dual export`."""

import logging
from argparse import Namespace
from pathlib import Path

from hf_dual.errors import InputError
from hf_dual.models.pair import DualModel
from hf_dual.saving import copies
from hf_dual.saving.export import export
from hf_dual.saving.outputs import check_output

logger = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    for flag in ("quantization", "with_phrases"):
        if getattr(arguments, flag) and not arguments.ctranslate2:
            raise InputError(f"--{flag} goes with --ctranslate2.")
    pair = DualModel.from_pretrained(arguments.pair, revision=arguments.revision, dtype="float32")
    folder = Path(arguments.output_dir).expanduser()
    check_output("--output_dir", folder / pair.xy.label, [arguments.pair])
    if arguments.with_phrases and not pair.xy.phrases:
        raise InputError(f"{arguments.pair} has no phrase table. Leave out --with_phrases.")
    folders = export(
        pair, folder, arguments.dtype, arguments.ctranslate2, arguments.quantization, arguments.with_phrases
    )
    rows, has_table = copies.rows_of(pair.results), bool(pair.config.table_weights and pair.xy.phrases)
    if not arguments.ctranslate2:
        logger.info(f"Wrote {', '.join(map(str, folders))}. The README.md of a direction shows how to use it.")
        if has_table or pair.config.inference_weights:
            logger.warning(
                f"A direction by itself has only plain beam search. {copies.comparison(rows, is_plain=True)}"
            )
        return
    logger.info(f"Wrote {folder}, which translate, check and serve open as a pair. Its README.md shows how.")
    if has_table and not arguments.with_phrases:
        logger.warning(
            "The phrase table quotes the training text, so the export goes without it, unless you give "
            f"--with_phrases. {copies.comparison(rows)}"
        )
