"""`hf-dual assemble`."""

import logging
import shlex
from pathlib import Path

from hf_dual.cli.flags import Assemble
from hf_dual.data.request import DEFAULT_LANGUAGES
from hf_dual.errors import InputError
from hf_dual.models.config import DualConfig
from hf_dual.models.loading import holds_model
from hf_dual.models.settings import check_languages
from hf_dual.plan.flags import MODEL_FLAGS
from hf_dual.stages import pretrained
from hf_dual.stages.state import RunState
from hf_dual.storage.names import STATE_FILE
from hf_dual.storage.protection import check_inputs

logger = logging.getLogger(__name__)


def run(flags: Assemble) -> None:
    if not (flags.model or flags.forward_model):
        raise InputError("Give --model, or else --forward_model with --backward_model.")
    if flags.forward_model and not (flags.source_lang and flags.target_lang):
        raise InputError("Give --source_lang and --target_lang, the languages that --forward_model translates between.")
    languages = flags.source_lang or DEFAULT_LANGUAGES[0], flags.target_lang or DEFAULT_LANGUAGES[1]
    check_languages(*languages)
    folder = Path(flags.output_dir).expanduser()
    if (holds_model(folder) or (folder / STATE_FILE).exists()) and not flags.overwrite_output_dir:
        raise InputError(
            f"{folder} already holds a model or a run. Choose another --output_dir, or give --overwrite_output_dir."
        )
    config = DualConfig(source_lang=languages[0], target_lang=languages[1])
    inputs = [(flag, name) for flag in MODEL_FLAGS if (name := getattr(flags, flag, None))]
    check_inputs(folder, config, inputs, keeps_start=not flags.dtype)
    state = RunState(folder, config, overwrite=True)  # it checks the folder, and keeps other runs out of it
    model = pretrained.assemble(flags, languages)
    lms = dict(zip(languages, model.lms, strict=False)) | pretrained.named_language_models(flags, languages)
    if len(lms) == 1:
        raise InputError("Give both --source_lm and --target_lm, or neither: the duality gap needs the two.")
    model = model.with_language_models([lms[lang] for lang in languages if lms])
    flags.describe(model.config)
    model.save_pretrained(folder)
    (state.folder / STATE_FILE).unlink(missing_ok=True)
    logger.info(
        f"The dual model is in {folder}. Try: {shlex.join(['hf-dual', 'translate', str(folder), '--to', languages[1]])}"
    )
