"""RNNSearch (Bahdanau et al. 2015) as an encoder and a decoder for the stock `EncoderDecoderModel`."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from transformers import EncoderDecoderCache, GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers import initialization as init
from transformers.modeling_outputs import BaseModelOutput, CausalLMOutputWithCrossAttentions

from hf_dual.models.dropout import Dropout


class GruEncoderConfig(PreTrainedConfig):
    model_type = "hf_dual_gru_encoder"

    vocab_size: int = 30_000
    embedding_size: int = 620
    hidden_size: int = 2000  # of an annotation: both reading directions together
    dropout: float = 0.0


class GruDecoderConfig(PreTrainedConfig):
    model_type = "hf_dual_gru_decoder"

    vocab_size: int = 30_000
    embedding_size: int = 620
    hidden_size: int = 1000
    attention_size: int = 1000
    cross_attention_hidden_size: int = 2000
    dropout: float = 0.0
    is_decoder: bool = True
    add_cross_attention: bool = True
    use_cache: bool = True
    # These two make `generate` build a cache with one state of constant size, and reorder it for the beams.
    num_hidden_layers: int = 1
    layer_types: list[str] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        self.layer_types = ["linear_attention"]
        super().__post_init__(**kwargs)


class _GruModel(PreTrainedModel):
    """The embedding, the initialisation and the activation checkpointing that both halves have in common."""

    supports_gradient_checkpointing = True

    def __init__(self, config: PreTrainedConfig) -> None:
        super().__init__(config)
        self.embed_tokens = nn.Embedding(config.vocab_size, config.embedding_size)
        self.dropout = Dropout(config.dropout)
        self.gradient_checkpointing = False

    def _recomputable(self, function: Callable[..., Any], *args: Any) -> Any:
        if self.gradient_checkpointing and self.training and torch.is_grad_enabled():
            return self._gradient_checkpointing_func(function, *args)
        return function(*args)

    def embed(self, input_ids: Tensor) -> Tensor:
        return self.dropout(self.embed_tokens(input_ids) * self.config.embedding_size**0.5)

    def _init_weights(self, module: nn.Module) -> None:
        """Covers every parameter: the default skips GRUs and would leave their memory uninitialised."""
        for name, parameter in module.named_parameters(recurse=False):
            if parameter.dim() == 1:
                init.zeros_(parameter)
            elif isinstance(module, nn.Embedding):
                init.normal_(parameter, std=module.embedding_dim**-0.5)
            elif name.startswith("weight_hh"):
                init.orthogonal_(parameter)
            else:
                init.xavier_uniform_(parameter)


class GruEncoder(_GruModel):
    """The annotation of a token is the state of a left-to-right GRU beside that of a right-to-left one."""

    config_class = GruEncoderConfig

    def __init__(self, config: GruEncoderConfig) -> None:
        super().__init__(config)
        self.left_to_right = nn.GRU(config.embedding_size, config.hidden_size // 2, batch_first=True)
        self.right_to_left = nn.GRU(config.embedding_size, config.hidden_size // 2, batch_first=True)
        self.post_init()

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: Any) -> BaseModelOutput:
        embedded = self.embed(input_ids)
        length = input_ids.shape[1]
        position = torch.arange(length, device=input_ids.device).expand_as(input_ids)
        real = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()
        # Each GRU reads padding last, so padding changes no annotation. Packing would need the lengths on the host.
        halves = [
            self._recomputable(self._read, gru, embedded, torch.where(real, rank, length).argsort(dim=1))
            for gru, rank in ((self.left_to_right, position), (self.right_to_left, -position))
        ]
        annotations = self.dropout(torch.cat(halves, dim=-1))
        layers = (embedded, annotations) if kwargs.get("output_hidden_states") else None
        return BaseModelOutput(last_hidden_state=annotations, hidden_states=layers)

    @staticmethod
    def _read(gru: nn.GRU, embedded: Tensor, order: Tensor) -> Tensor:
        """Read the tokens in `order` (batch, length); the states come back in sentence order."""
        states, _ = gru(embedded.gather(1, order[..., None].expand_as(embedded)))
        return states.gather(1, order.argsort(dim=1)[..., None].expand_as(states))


class GruDecoder(_GruModel, GenerationMixin):
    """With annotations h and the previous token's embedding e:

        c_i = Σ_j softmax_j(v · tanh(W [s_{i−1}; e] + U h_j)) h_j
        s_i = GRU([e; c_i], s_{i−1})
        P(y_i) = softmax(E · maxout([s_i; e; c_i]) + b)

    It departs from the paper in three ways that speed up learning: the attention also sees e, s_0 comes from the
    mean annotation, and the output layer is the embedding matrix E.
    """

    config_class = GruDecoderConfig

    def __init__(self, config: GruDecoderConfig) -> None:
        super().__init__(config)
        embedding, hidden, annotation = config.embedding_size, config.hidden_size, config.cross_attention_hidden_size
        self.initial_state = nn.Linear(annotation, hidden)
        self.key = nn.Linear(annotation, config.attention_size)
        self.query = nn.Linear(hidden + embedding, config.attention_size, bias=False)
        self.energy = nn.Linear(config.attention_size, 1, bias=False)
        self.cell = nn.GRUCell(embedding + annotation, hidden)
        self.readout = nn.Linear(hidden + embedding + annotation, 2 * embedding)
        self.output_bias = nn.Parameter(torch.zeros(config.vocab_size))
        self.post_init()

    def features(
        self, input_ids: Tensor, annotations: Tensor, mask: Tensor | None, cache: EncoderDecoderCache | None = None
    ) -> Tensor:
        """The input of the output layer, (batch, length, embedding_size). `cache` is continued and updated."""
        real = annotations.new_ones(annotations.shape[:2], dtype=torch.bool) if mask is None else mask.bool()
        if cache is not None and cache.self_attention_cache.layers[0].is_recurrent_states_initialized[0]:
            state = cache.self_attention_cache.layers[0].recurrent_states[0]
            keys = cache.cross_attention_cache.layers[0].recurrent_states[0]
        else:
            mean = (annotations * real[..., None]).sum(dim=1) / real.sum(dim=1, keepdim=True)
            state, keys = self.initial_state(mean).tanh(), self.key(annotations)
            if cache is not None:
                cache.cross_attention_cache.update_recurrent_state(keys, 0)

        embedded = self.embed(input_ids)
        states, contexts = self.unroll(state, embedded, keys, annotations, ~real)
        if cache is not None:
            cache.self_attention_cache.update_recurrent_state(states[-1], 0)

        pieces = self.readout(torch.cat([torch.stack(states, dim=1), embedded, torch.stack(contexts, dim=1)], dim=-1))
        return self.dropout(torch.maximum(*pieces.chunk(2, dim=-1)))

    def unroll(self, state: Tensor, embedded: Tensor, *source: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The state and the context of each position. `embedded` is (batch, target length, embedding)."""
        steps = [(state, state)]
        for token in embedded.unbind(dim=1):
            steps.append(self._recomputable(self._step, steps[-1][0], token, *source))
        return [state for state, _ in steps[1:]], [context for _, context in steps[1:]]

    def _step(
        self, state: Tensor, token: Tensor, keys: Tensor, annotations: Tensor, padding: Tensor
    ) -> tuple[Tensor, Tensor]:
        query = self.query(torch.cat([state, token], dim=-1))
        energies = self.energy((keys + query[:, None]).tanh_()).squeeze(-1)
        weights = energies.masked_fill(padding, -torch.inf).softmax(dim=-1)
        context = (weights[..., None] * annotations).sum(dim=1)
        return self.cell(torch.cat([token, context], dim=-1), state), context

    def forward(
        self,
        input_ids: Tensor,
        encoder_hidden_states: Tensor,
        encoder_attention_mask: Tensor | None = None,
        cache: EncoderDecoderCache | None = None,
        use_cache: bool | None = None,
        **kwargs: Any,
    ) -> CausalLMOutputWithCrossAttentions:
        if use_cache and cache is None:
            cache = EncoderDecoderCache(
                transformers.DynamicCache(config=self.config), transformers.DynamicCache(config=self.config)
            )
        features = self.features(input_ids, encoder_hidden_states, encoder_attention_mask, cache)
        logits = functional.linear(features, self.embed_tokens.weight, self.output_bias)
        layers = (features,) if kwargs.get("output_hidden_states") else None
        return CausalLMOutputWithCrossAttentions(logits=logits, cache=cache, hidden_states=layers)


def is_gru(model: PreTrainedModel) -> bool:
    return type(model) is transformers.EncoderDecoderModel and (type(model.encoder), type(model.decoder)) == (
        GruEncoder,
        GruDecoder,
    )


transformers.AutoConfig.register(GruEncoderConfig.model_type, GruEncoderConfig)
transformers.AutoConfig.register(GruDecoderConfig.model_type, GruDecoderConfig)
transformers.AutoModel.register(GruEncoderConfig, GruEncoder)
transformers.AutoModelForCausalLM.register(GruDecoderConfig, GruDecoder)
