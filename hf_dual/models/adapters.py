"""LoRA through peft.

Each adapter gets a model of its own whose frozen weights are the very tensors of the base. So two adapters and the
bare base are three modules that need no switching, and the weights are in memory once.
"""

import copy
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import torch
from safetensors.torch import load_file
from transformers import PreTrainedModel

from hf_dual.errors import InputError, first_line

Adapter = Any  # a `peft.PeftModel`
Copied = TypeVar("Copied")

ADAPTER_CONFIG, _ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_PROJECTIONS = ["q_proj", "v_proj"]  # for Marian, M2M100 and mBART, which peft has no default for
_HARMLESS_STARTS = (True, False, "gaussian", "orthogonal")  # the others rewrite the base


def import_peft() -> ModuleType:
    try:
        import peft
    except ImportError:
        raise InputError("Adapters need the package peft. Install hf-dual[peft].") from None
    return peft


def is_adapter(model: Any) -> bool:
    return hasattr(model, "get_base_model")


def sharing(frozen: list[PreTrainedModel], original: Copied, whole: bool = False) -> Copied:
    """A deep copy that keeps the weights of the `frozen` models, or those `whole` models, and does not copy them."""
    kept = [weight for model in frozen for weight in model.parameters()] + frozen * whole
    return copy.deepcopy(original, {id(one): one for one in kept})


def adapt(base: PreTrainedModel, config: Any, new_tokens: list[int] | None = None) -> Adapter:
    """A trainable adapter on `base`, which is frozen. It also trains the embeddings of the `new_tokens`."""
    peft, config, view = import_peft(), copy.deepcopy(config), sharing([base], base)
    _check_config(config)
    if not config.target_modules and base.config.model_type not in peft.LoraModel.target_module_mapping:
        config.target_modules = set(_PROJECTIONS)
    config.inference_mode, config.base_model_name_or_path = False, None
    config.task_type = "SEQ_2_SEQ_LM" if base.config.is_encoder_decoder else "CAUSAL_LM"
    is_tied = base.get_input_embeddings().weight is base.get_output_embeddings().weight
    if not is_tied and view._tied_weights_keys:  # flan-T5's config says that they are, and peft would believe it
        view._tied_weights_keys = {name: to for name, to in view._tied_weights_keys.items() if "lm_head" not in name}
    if new_tokens and not (config.modules_to_save or config.trainable_token_indices):
        names = {module: name for name, module in base.named_modules()}
        layers = [base.get_input_embeddings(), *[base.get_output_embeddings()] * (not is_tied)]
        config.trainable_token_indices = {names[layer]: new_tokens for layer in layers}
    try:
        adapter = peft.get_peft_model(view, config)
    except ValueError as error:
        linear = sorted({name.rpartition(".")[2] for name, m in base.named_modules() if type(m) is torch.nn.Linear})
        raise InputError(
            f"The adapter does not fit {base.name_or_path or type(base).__name__}: {first_line(error)} "
            f"Its linear layers are {', '.join(linear)}; all-linear takes them all."
        ) from error
    for weight in adapter.parameters():
        weight.data = weight.data.float() if weight.requires_grad else weight.data
    object.__setattr__(adapter, "frozen_base", base.requires_grad_(False))  # which makes it no submodule
    return adapter.train(base.training)


def base_of(adapter: Adapter) -> PreTrainedModel:
    """The model without the adapter, which shares its weights."""
    if "frozen_base" not in vars(adapter):  # somebody made it with peft itself
        if list(adapter.peft_config) != ["default"]:
            raise InputError("Give a PeftModel with one adapter, named default. For two, give peft_config.")
        _check_config(adapter.peft_config["default"])
        bare = sharing([adapter], adapter).unload()
        vars(bare).pop("peft_config", None)
        object.__setattr__(adapter, "frozen_base", bare)
    return adapter.frozen_base


def merged(adapter: Adapter) -> PreTrainedModel:
    """A plain fp32 model on the CPU, with weights of its own."""
    own = copy.deepcopy(adapter, {id(base_of(adapter)): None}).to("cpu", torch.float32)
    for layer in own.modules():
        if hasattr(layer, "lora_A") and layer.get_base_layer().weight.shape[0] == own.config.vocab_size:
            inner = layer.get_base_layer()  # an embedding or an output layer, whose twin must not get its changes
            inner.weight, own.config.tie_word_embeddings = torch.nn.Parameter(inner.weight.clone()), False
    model = own.merge_and_unload()
    vars(model).pop("peft_config", None)
    return model


def save_adapter(adapter: Adapter, folder: Path, base_name: str) -> None:
    """As peft saves it, less a model card of placeholders."""
    adapter.peft_config["default"].base_model_name_or_path = base_name
    adapter.save_pretrained(str(folder), save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)


def open_adapter(base: PreTrainedModel, folder: Path) -> Adapter:
    try:
        config = import_peft().PeftConfig.from_pretrained(str(folder))
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"Cannot load the adapter {folder}: {first_line(error)}") from error
    load_adapter_weights(adapter := adapt(base, config), folder)
    return adapter


def load_adapter_weights(adapter: Adapter, folder: Path) -> None:
    """peft itself only warns of a weight that is missing, and leaves it as it was."""
    peft = import_peft()
    try:
        saved = load_file(folder / _ADAPTER_WEIGHTS)
    except Exception as error:  # safetensors has an error class of its own
        raise InputError(f"Cannot load the adapter {folder}: {first_line(error)}") from error
    needed = peft.get_peft_model_state_dict(adapter, save_embedding_layers=False)
    if wrong := [name for name in needed if name not in saved or saved[name].shape != needed[name].shape]:
        raise InputError(f"The adapter {folder} is damaged, or belongs to another base: {wrong[0]} does not fit.")
    with warnings.catch_warnings(action="ignore"):
        peft.set_peft_model_state_dict(adapter, {name: saved[name] for name in needed})


def _check_config(config: Any) -> None:
    if not isinstance(config, import_peft().LoraConfig):
        raise InputError(f"Of peft's methods a pair takes LoRA, so give a LoraConfig, not a {type(config).__name__}.")
    if config.bias != "none" or config.init_lora_weights not in _HARMLESS_STARTS:
        setting = "bias" if config.bias != "none" else "init_lora_weights"
        raise InputError(f"The adapter's {setting} would change the base, which must stay frozen. Leave it out.")
