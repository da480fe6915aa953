"""Untrained translators and language models of a given size, for a tokenizer from `train_tokenizer`."""

from dataclasses import dataclass

import torch
from transformers import (
    EncoderDecoderConfig,
    EncoderDecoderModel,
    GPT2Config,
    GPT2LMHeadModel,
    MarianConfig,
    MarianMTModel,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from hf_dual.models.gru import GruDecoderConfig, GruEncoderConfig
from hf_dual.models.output_layer import EXCLUDED_LOGIT
from hf_dual.models.tokenizer import MAX_POSITIONS


@dataclass(frozen=True)
class MarianSize:
    width: int
    ffn: int
    heads: int
    encoder_layers: int
    decoder_layers: int

    def build(self, tokenizer: PreTrainedTokenizerBase, dropout: float) -> PreTrainedModel:
        """A Marian model that converts to CTranslate2, which drops `<pad>` and starts decoding from a zero vector.

        So `<pad>` gets a zero embedding, and a bias that leaves it no probability and hence that row no gradient.
        """
        model = MarianMTModel(
            MarianConfig(
                vocab_size=len(tokenizer),
                d_model=self.width,
                encoder_layers=self.encoder_layers,
                decoder_layers=self.decoder_layers,
                encoder_ffn_dim=self.ffn,
                decoder_ffn_dim=self.ffn,
                encoder_attention_heads=self.heads,
                decoder_attention_heads=self.heads,
                activation_function="relu",
                scale_embedding=True,
                dropout=dropout,
                init_std=0.5 * self.width**-0.5,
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
        model = EncoderDecoderModel(
            EncoderDecoderConfig(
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
        return GPT2LMHeadModel(
            GPT2Config(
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
