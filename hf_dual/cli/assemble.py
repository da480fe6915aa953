"""Make a pair from existing models, with no data and no training."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

from hf_dual.data.request import DEFAULT_LANGUAGES
from hf_dual.errors import InputError
from hf_dual.flags.reading import filled, parser_of
from hf_dual.flags.recipes import MODEL_FLAGS, AssembleSettings, PretrainedSettings
from hf_dual.models.config import DualConfig
from hf_dual.models.settings import check_languages
from hf_dual.saving.names import STATE_FILE
from hf_dual.saving.ownership import saved_entries
from hf_dual.saving.protection import check_inputs
from hf_dual.stages import pretrained
from hf_dual.stages.state import RunState

logger = logging.getLogger(__name__)


def main(argv: Sequence[str]) -> None:
    given = vars(parser_of("assemble").parse_args(argv))
    own, models = filled(AssembleSettings, given), filled(PretrainedSettings, given)
    if not (own.output_dir and (models.model or models.forward_model)):
        raise InputError("Give --output_dir, and --model or else --forward_model with --backward_model.")
    if models.forward_model and not (own.source_lang and own.target_lang):
        raise InputError("Give --source_lang and --target_lang, the languages that --forward_model translates between.")
    languages = own.source_lang or DEFAULT_LANGUAGES[0], own.target_lang or DEFAULT_LANGUAGES[1]
    check_languages(*languages)
    folder = Path(own.output_dir).expanduser()
    if (saved_entries(folder) or (folder / STATE_FILE).exists()) and not own.overwrite_output_dir:
        raise InputError(
            f"{folder} already holds a pair or a run. Choose another --output_dir, or give --overwrite_output_dir."
        )
    config = DualConfig(source_lang=languages[0], target_lang=languages[1])
    inputs = [(flag, name) for flag in MODEL_FLAGS if (name := getattr(models, flag, None))]
    check_inputs(folder, config, inputs, keeps_start=not models.dtype)
    state = RunState(folder, config, overwrite=True)  # it checks the folder, and keeps other runs out of it
    pair = pretrained.assemble(models, languages)
    lms = dict(zip(languages, pair.lms, strict=False)) | pretrained.named_language_models(models, languages)
    if len(lms) == 1:
        raise InputError("Give both --source_lm and --target_lm, or neither: the duality gap needs the two.")
    pair = pair.with_language_models([lms[lang] for lang in languages if lms])
    models.describe(pair.config)
    pair.save_pretrained(folder)
    (state.folder / STATE_FILE).unlink(missing_ok=True)
    logger.info(
        f"The pair is in {folder}. Try: {shlex.join(['hf-dual', 'translate', str(folder), '--to', languages[1]])}"
    )
