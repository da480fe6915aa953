"""LoRA through peft.

Each adapter gets a model of its own whose frozen weights are the very tensors of the base. So two adapters and the
bare base are three modules that need no switching, and the weights are in memory once.
"""

import copy
import json
import re
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import torch
from safetensors.torch import load_file
from transformers import PreTrainedModel

from hf_dual.errors import InputError, first_line
from hf_dual.models.backbones import T5_FAMILY

Adapter = Any  # a `peft.PeftModel`
Copied = TypeVar("Copied")

ADAPTER_CONFIG, _ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_PEFT_START, _WRAPPERS = "base_model.model.", re.compile(r"\.(base_layer|token_adapter|original_module)(?=\.)")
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
    return copy.deepcopy(original, {id(shared): shared for shared in kept})


def adapt(base: PreTrainedModel, config: Any, new_tokens: list[int] | None = None) -> Adapter:
    """A new, trainable adapter on `base`, which is frozen. It also trains the embeddings of the `new_tokens`."""
    _check_config(config := copy.deepcopy(config))
    if (saved := config.modules_to_save or []) and (holder := [name for name in saved if name.endswith("shared")]):
        # No layer calls the module `shared`, so those that have its weight are trained in its place.
        weight = base.get_input_embeddings().weight
        names = [name.removesuffix(".weight") for name, own in embeddings_of(base).items() if own is weight]
        users = [name.rpartition(".")[2] for name in names if not name.endswith("shared")]
        config.modules_to_save = [name for name in dict.fromkeys([*saved, *users]) if name not in holder]
    return _adapted(base, config, new_tokens)


def on_grown_base(adapter: Adapter, rows: torch.Tensor, new_tokens: list[int]) -> Adapter:
    """The same adapter, after its base has got the `new_tokens`. `rows` has the former id that each row comes from."""
    peft, config = import_peft(), copy.deepcopy(adapter.peft_config["default"])
    moved = {old: new for new, old in enumerate(rows.tolist()) if new not in new_tokens}
    if isinstance(trained := config.trainable_token_indices, dict):
        config.trainable_token_indices = {name: [*map(moved.get, ids), *new_tokens] for name, ids in trained.items()}
    elif trained:
        config.trainable_token_indices = [*map(moved.get, trained), *new_tokens]
    grown = _adapted(base_of(adapter), config, new_tokens)
    old, new = (peft.get_peft_model_state_dict(version, save_embedding_layers=False) for version in (adapter, grown))
    for name, weight in old.items():
        if "trainable_tokens" in name:
            weight = torch.cat([weight, new[name][len(weight) :]])
        elif weight.shape != new[name].shape:
            weight = weight.index_select(list(new[name].shape).index(len(rows)), rows.to(weight.device))
        new[name] = weight
    _set_weights(grown, new)
    return grown


def _adapted(base: PreTrainedModel, config: Any, new_tokens: list[int] | None = None) -> Adapter:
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
    for module in adapter.modules():
        if isinstance(module, peft.utils.ModulesToSaveWrapper) and base.dtype != torch.float32:
            module.register_forward_pre_hook(_to_trained_precision)
            module.register_forward_hook(_to_frozen_precision)
    object.__setattr__(adapter, "frozen_base", base.requires_grad_(False))  # which makes it no submodule
    return adapter.train(base.training)


def _to_trained_precision(wrapper: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """peft casts what goes through a LoRA layer, but not what goes through a module that is trained whole."""
    dtype = next(wrapper.modules_to_save.parameters()).dtype
    return tuple(value.to(dtype) if torch.is_tensor(value) and value.is_floating_point() else value for value in inputs)


def _to_frozen_precision(wrapper: Any, inputs: Any, output: Any) -> Any:
    return output.to(next(wrapper.original_module.parameters()).dtype) if torch.is_tensor(output) else output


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
    layers = [layer for layer in own.modules() if hasattr(layer, "lora_A")]
    for inner in (layer.get_base_layer() for layer in layers):
        if inner.weight.shape[0] == own.config.get_text_config().vocab_size:
            # An embedding or an output layer, whose twin must not get its changes.
            inner.weight = torch.nn.Parameter(inner.weight.clone())
    model = own.merge_and_unload()
    vars(model).pop("peft_config", None)
    _settle_ties(model)
    return model


def _settle_ties(model: PreTrainedModel) -> None:
    """Make the embeddings and the config agree on what is one weight, or saving would leave out a changed one."""
    halves = [model.get_encoder(), model.get_decoder()] if model.config.is_encoder_decoder else []
    *inputs, whole = (half.get_input_embeddings() for half in (*halves, model))
    whole.weight = (inputs or [whole])[0].weight  # an encoder-decoder only holds this one, and reads the halves'
    for layer in (*inputs, model.get_output_embeddings()):
        if layer.weight.equal(whole.weight):
            layer.weight = whole.weight
        else:
            model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False
    if not model.config.tie_word_embeddings and model.config.model_type not in T5_FAMILY:  # which then ties none
        for layer in (*inputs, model.get_output_embeddings()):
            layer.weight = torch.nn.Parameter(layer.weight.clone())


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
    load_adapter_weights(adapter := _adapted(base, config), folder)
    return adapter


def stored_embeddings(folder: Path, base: PreTrainedModel) -> dict[str, torch.Tensor]:
    """By their names in `base`, the embeddings and the output layer that an adapter holds, if they are not the base's.

    peft stores them where the base had been resized, as it is for a new language. It may also have trained them whole.
    """
    saved = {_WRAPPERS.sub("", name).removeprefix(_PEFT_START): tensor for name, tensor in _read(folder).items()}
    own = embeddings_of(base)
    found = {name: saved[name] for name in own if name in saved}
    is_resized = any(weight.shape != own[name].shape for name, weight in found.items())
    trained = json.loads((folder / ADAPTER_CONFIG).read_bytes()).get("modules_to_save") or ()
    frozen = {
        name: tensor for name, tensor in found.items() if not any(map(name.removesuffix(".weight").endswith, trained))
    }
    if is_resized:
        return {
            name: tensor for name, tensor in found.items() if name not in frozen
        } | frozen  # of tied ones, the last counts
    return {} if all(tensor.to(own[name]).equal(own[name]) for name, tensor in frozen.items()) else frozen


def load_adapter_weights(adapter: Adapter, folder: Path) -> None:
    """peft itself only warns of a weight that is missing, and leaves it as it was. It drops one that has no place."""
    saved, needed = _read(folder), import_peft().get_peft_model_state_dict(adapter, save_embedding_layers=False)
    # With resized embeddings, peft stores all that those modules hold, and so some weights under a second name.
    embeddings = tuple(_PEFT_START + name.removesuffix("weight") for name in embeddings_of(base_of(adapter)))
    wrong = [name for name in needed if name not in saved or saved[name].shape != needed[name].shape]
    wrong += [name for name in saved if name not in needed and not name.startswith(embeddings)]
    if wrong:
        raise InputError(f"The adapter {folder} is damaged, or belongs to another base: {wrong[0]} does not fit.")
    _set_weights(adapter, {name: saved[name] for name in needed})


def embeddings_of(model: PreTrainedModel) -> dict[str, torch.Tensor]:
    halves = [model.get_encoder(), model.get_decoder()] if model.config.is_encoder_decoder else []
    layers = [model.get_output_embeddings(), *(part.get_input_embeddings() for part in (model, *halves))]
    modules = model.named_modules(remove_duplicate=False)
    return {f"{name}.weight": module.weight for name, module in modules if module in layers}


def _read(folder: Path) -> dict[str, torch.Tensor]:
    try:
        return load_file(folder / _ADAPTER_WEIGHTS)
    except Exception as error:  # safetensors has an error class of its own
        raise InputError(f"Cannot load the adapter {folder}: {first_line(error)}") from error


def _set_weights(adapter: Adapter, weights: dict[str, torch.Tensor]) -> None:
    with warnings.catch_warnings(action="ignore"):
        import_peft().set_peft_model_state_dict(adapter, weights)


def _check_config(config: Any) -> None:
    if not isinstance(config, import_peft().LoraConfig):
        raise InputError(f"Of peft's methods a model takes LoRA, so give a LoraConfig, not a {type(config).__name__}.")
    if config.bias != "none" or config.init_lora_weights not in _HARMLESS_STARTS:
        setting = "bias" if config.bias != "none" else "init_lora_weights"
        raise InputError(f"The adapter's {setting} would change the base, which must stay frozen. Leave it out.")
