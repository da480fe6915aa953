"""`hf-dual export`."""

import logging
from argparse import Namespace
from pathlib import Path

from hf_dual.inference.export import export
from hf_dual.models.pair import DualModel

logger = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    pair = DualModel.from_pretrained(arguments.pair, revision=arguments.revision, dtype="float32")
    folders = export(pair, Path(arguments.output_dir).expanduser(), arguments.dtype, arguments.ctranslate2)
    logger.info(f"Wrote {', '.join(map(str, folders))}. The README.md of a direction shows how to use it.")
