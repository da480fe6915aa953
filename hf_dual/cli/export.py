"""`hf-dual export`."""

import logging
from argparse import Namespace
from pathlib import Path

from hf_dual.errors import InputError
from hf_dual.models.pair import DualModel
from hf_dual.saving.export import export
from hf_dual.saving.outputs import check_output

logger = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    if arguments.quantization and not arguments.ctranslate2:
        raise InputError("--quantization goes with --ctranslate2.")
    pair = DualModel.from_pretrained(arguments.pair, revision=arguments.revision, dtype="float32")
    folder = Path(arguments.output_dir).expanduser()
    check_output("--output_dir", folder / pair.xy.label, [arguments.pair])
    folders = export(pair, folder, arguments.dtype, arguments.ctranslate2, arguments.quantization)
    if not arguments.ctranslate2:
        logger.info(f"Wrote {', '.join(map(str, folders))}. The README.md of a direction shows how to use it.")
        return
    logger.info(f"Wrote {folder}, which translate, check and serve open as a pair. Its README.md shows how.")
    if pair.config.table_weights and pair.xy.phrases:
        logger.info("The phrase table quotes the training text, so the export translates without it.")
