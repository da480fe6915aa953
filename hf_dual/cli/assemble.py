"""Make a pair from existing models, with no data and no training."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

from hf_dual.errors import InputError
from hf_dual.models.config import DualConfig, check_languages
from hf_dual.models.saving.ownership import saved_entries
from hf_dual.settings.recipes import AssembleSettings, PretrainedSettings
from hf_dual.stages import pretrained
from hf_dual.stages.setup.flags import Parser
from hf_dual.stages.setup.protection import check_replaceable

logger = logging.getLogger(__name__)


def main(argv: Sequence[str]) -> None:
    parser = Parser("assemble", [AssembleSettings, PretrainedSettings])
    own, models = parser.parse_args_into_dataclasses(argv, look_for_args_file=False)
    if not (own.output_dir and (models.model or models.forward_model)):
        raise InputError("Give --output_dir, and --model or else --forward_model with --backward_model.")
    check_languages(*(languages := (own.source_lang, own.target_lang)))
    if saved_entries(folder := Path(own.output_dir).expanduser()) and not own.overwrite_output_dir:
        raise InputError(f"{folder} already holds a pair. Choose another --output_dir, or give --overwrite_output_dir.")
    check_replaceable(folder, DualConfig(source_lang=own.source_lang, target_lang=own.target_lang), None)
    pair = pretrained.assemble(models, languages)
    lms = dict(zip(languages, pair.lms, strict=False)) | pretrained.named_language_models(models, languages)
    if len(lms) == 1:
        raise InputError("Give both --source_lm and --target_lm, or neither: the duality gap needs the two.")
    pair = pair.with_language_models([lms[lang] for lang in languages if lms])
    models.describe(pair.config)
    pair.save_pretrained(folder)
    logger.info(
        f"The pair is in {folder}. Try: {shlex.join(['hf-dual', 'translate', str(folder), '--to', languages[1]])}"
    )
