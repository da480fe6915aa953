"""What a trainer sees to before it trains a pair."""

import logging

from hf_dual.data import mixing
from hf_dual.errors import InputError
from hf_dual.models import vocabulary
from hf_dual.models.pair import DualModel

logger = logging.getLogger(__name__)


def keep_trained_weights_exact(pair: DualModel) -> None:
    """The frozen base of an adapter may stay in half precision."""
    for direction in pair.directions:
        if halved := [
            weight for weight in direction.parameters() if weight.requires_grad and weight.element_size() < 4
        ]:
            logger.info(f"Half-precision weights lose small updates, so those of {direction.label} become fp32.")
            for weight in halved:
                weight.data = weight.data.float()
            if direction.adapter is None:
                direction.float()


def check_attention_is_comparable(pair: DualModel) -> None:
    """What one direction reads must be, token for token, what the other writes."""
    xy, yx = pair.directions
    # OPUS-MT's tokenizer cuts sources and targets with two different models.
    is_joint = xy.tokenizer.get_vocab() == yx.tokenizer.get_vocab() and not hasattr(xy.tokenizer, "spm_target")
    if any(one.model.config.model_type != "marian" for one in (xy, yx)) or pair.config.shares_model:
        obstacle = "two Marian models"
    elif xy.prefix or yx.prefix or not is_joint:
        obstacle = "one tokenizer for both languages and both directions, and no prefix"
    elif xy.model.config.decoder_layerdrop or yx.model.config.decoder_layerdrop:
        obstacle = "decoders that drop no layers"
    else:
        return
    raise InputError(f"attention_agreement needs {obstacle}. Leave it out for this pair.")


def warn_of_unknown_characters(pair: DualModel, rows: mixing.Rows) -> None:
    """From a sample. A stream is not read for this."""
    if isinstance(rows, mixing.Stream):
        return
    counts = vocabulary.count_characters(sentence for row in mixing.sample(rows) for sentence in row)
    for direction in pair.directions:
        unknown = vocabulary.unknown_characters(direction.tokenizer, counts)
        if unknown := unknown & vocabulary.unknown_characters(direction.tokenizer, counts, "text_target"):
            logger.warning(
                f"{direction.label} reads {vocabulary.listed(unknown)} in a sample of the training pairs as <unk>, "
                "and can never write them. To add them, give the pairs to DualModel.from_models as extend_for."
            )
