"""`hf-dual export`."""

import logging
from argparse import Namespace
from pathlib import Path

from hf_dual.models.pair import DualModel
from hf_dual.saving.export import export
from hf_dual.saving.outputs import check_output

logger = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    pair = DualModel.from_pretrained(arguments.pair, revision=arguments.revision, dtype="float32")
    folder = Path(arguments.output_dir).expanduser()
    check_output("--output_dir", folder / pair.xy.label, [arguments.pair])
    folders = export(pair, folder, arguments.dtype, arguments.ctranslate2)
    logger.info(f"Wrote {', '.join(map(str, folders))}. The README.md of a direction shows how to use it.")
