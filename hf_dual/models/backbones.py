"""The architectures that hf_dual builds, for a tokenizer from `train_tokenizer`, and how to recognise them."""

from dataclasses import dataclass

import torch
import transformers
from transformers import MarianMTModel, PreTrainedModel, PreTrainedTokenizerBase

from hf_dual.models.gru import GruDecoderConfig, GruEncoderConfig, is_gru
from hf_dual.models.tokenizer import MAX_POSITIONS

EXCLUDED_LOGIT = -1e4  # exp() of it is exactly 0, yet it is finite in fp16
T5_FAMILY = ("t5", "mt5", "umt5")
_STOCK_MODULES = ("torch.nn.modules.", "transformers.activations", "transformers.models.marian.")


@dataclass(frozen=True)
class MarianSize:
    d_model: int
    ffn_dim: int
    attention_heads: int
    encoder_layers: int
    decoder_layers: int

    def build(self, tokenizer: PreTrainedTokenizerBase, dropout: float) -> PreTrainedModel:
        """A Marian model that converts to CTranslate2, which drops `<pad>` and starts decoding from a zero vector.

        So `<pad>` gets a zero embedding, and a bias that leaves it no probability and hence that row no gradient.
        """
        model = MarianMTModel(
            transformers.MarianConfig(
                vocab_size=len(tokenizer),
                d_model=self.d_model,
                encoder_layers=self.encoder_layers,
                decoder_layers=self.decoder_layers,
                encoder_ffn_dim=self.ffn_dim,
                decoder_ffn_dim=self.ffn_dim,
                encoder_attention_heads=self.attention_heads,
                decoder_attention_heads=self.attention_heads,
                activation_function="relu",
                scale_embedding=True,
                dropout=dropout,
                init_std=0.5 * self.d_model**-0.5,
                max_position_embeddings=MAX_POSITIONS,
                pad_token_id=tokenizer.pad_token_id,
                decoder_start_token_id=tokenizer.pad_token_id,
                eos_token_id=tokenizer.eos_token_id,
                forced_eos_token_id=None,
            )
        )
        with torch.no_grad():
            model.get_input_embeddings().weight[tokenizer.pad_token_id] = 0
            model.final_logits_bias[0, tokenizer.pad_token_id] = EXCLUDED_LOGIT
        model.generation_config.max_length = MAX_POSITIONS
        return model


@dataclass(frozen=True)
class GruSize:
    embedding: int
    hidden: int
    attention: int

    def build(self, tokenizer: PreTrainedTokenizerBase, dropout: float) -> PreTrainedModel:
        common = {"vocab_size": len(tokenizer), "embedding_size": self.embedding, "dropout": dropout}
        model = transformers.EncoderDecoderModel(
            transformers.EncoderDecoderConfig(
                encoder=GruEncoderConfig(hidden_size=2 * self.hidden, **common),
                decoder=GruDecoderConfig(
                    hidden_size=self.hidden,
                    attention_size=self.attention,
                    cross_attention_hidden_size=2 * self.hidden,
                    **common,
                ),
                # Given here, since ids that are set later do not reach `generation_config`.
                pad_token_id=tokenizer.pad_token_id,
                decoder_start_token_id=tokenizer.eos_token_id,
                eos_token_id=tokenizer.eos_token_id,
            )
        )
        model.generation_config.max_length = MAX_POSITIONS
        return model


@dataclass(frozen=True)
class LanguageModelSize:
    width: int
    heads: int
    layers: int

    def build(self, tokenizer: PreTrainedTokenizerBase, dropout: float) -> PreTrainedModel:
        return transformers.GPT2LMHeadModel(
            transformers.GPT2Config(
                vocab_size=len(tokenizer),
                n_positions=MAX_POSITIONS,
                n_embd=self.width,
                n_head=self.heads,
                n_layer=self.layers,
                activation_function="relu",
                embd_pdrop=dropout,
                resid_pdrop=dropout,
                attn_pdrop=0.0,
                bos_token_id=tokenizer.eos_token_id,
                eos_token_id=tokenizer.eos_token_id,
                pad_token_id=tokenizer.pad_token_id,
            )
        )


def output_columns(model: PreTrainedModel) -> int | None:
    """The size of the vocabulary without `<pad>`, for a Marian model that gives `<pad>` no probability."""
    excludes = isinstance(model, MarianMTModel) and model.final_logits_bias[0, -1] <= EXCLUDED_LOGIT / 2
    return model.final_logits_bias.shape[1] - 1 if excludes else None


def is_dispatched(model: PreTrainedModel) -> bool:
    """Whether accelerate's hooks fetch its weights or move its activations, as under a `device_map`."""
    return any(hasattr(part, "_hf_hook") for part in model.modules())


def is_stock_marian(model: PreTrainedModel) -> bool:
    """Whether it is a Marian with no adapter, hook or dropped layer."""
    if type(model) is not MarianMTModel or model.dtype == torch.float16:  # for which the layers clamp
        return False
    halves = model.model.encoder, model.model.decoder
    return not any(half.layerdrop or half.gradient_checkpointing for half in halves) and all(
        type(part).__module__.startswith(_STOCK_MODULES) and not is_hooked(part) for part in model.modules()
    )


def is_hooked(part: torch.nn.Module) -> bool:
    return bool(part._forward_hooks or part._forward_pre_hooks or part._backward_hooks or "forward" in vars(part))


def draws_only_dropout(model: PreTrainedModel) -> bool:
    """Whether this is a training step on a CPU, whose only random numbers are masks of `functional.dropout`."""
    is_step = model.training and torch.is_grad_enabled() and model.device.type == "cpu"
    if not is_step or torch.compiler.is_compiling():
        return False
    if is_gru(model):
        adapted = any(type(part) is torch.nn.Dropout for part in model.modules())
        return not (adapted or model.is_activation_checkpointing)
    return is_stock_marian(model) and not model.config.attention_dropout
