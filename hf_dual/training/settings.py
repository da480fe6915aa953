"""The fields of the trainers' arguments that are hf_dual's own. They are apart so that `--help` needs no torch."""

from dataclasses import dataclass
from typing import Any, Literal

from hf_dual.settings import Count, Positive, Rate, Seed, Share, Size, Weight

DEFAULT_BATCH_TOKENS = 1500


@dataclass
class TrainingSettings:
    """The settings of any training, with those of transformers that most runs need.

    Args:
        output_dir: The folder that gets the model. A recipe's default is runs/SOURCE-TARGET.
        max_steps: The training steps. A recipe gives them to its main stage, which is the dual stage in `dsl`.
        learning_rate: The peak learning rate. A recipe gives it to its main stage.
        warmup_share: The share of the steps in which the learning rate rises, up to 4,000. `warmup_steps` comes first.
        decay_share: The last share of the steps, in which the learning rate falls to 0. Before, it stays at its peak.
        muon: Train the layers' matrices with the optimiser Muon and all other weights with AdamW, in place of `optim`.
        dropout: The dropout rate of the models that train. Without it or a plan, they keep their own.
        seed: The random seed of new weights, of the order of the batches and of dropout.
        max_tokens_per_batch: The most tokens on either side of one device's batch, padding included.
        gradient_accumulation_steps: The batches of each device that make one update of the weights.
        tokens_per_update: The tokens of one update over all devices. Batches are then cut to fit the device's memory.
        batches_per_update: The number of batches, over all devices, that share `tokens_per_update`.
        per_device_train_batch_size: The most sentences in one device's training batch.
        per_device_eval_batch_size: The most sentences that one device translates or scores at once.
        average_checkpoints: End on the mean of the weights at this many of the last steps (checkpoint averaging).
        average_steps: The steps between two averaged checkpoints: a number, or below 1 a share of all steps.
        early_stopping_patience: End a training after this many evaluations in a row without a better score.
        metrics: bleu, chrf, chrf++, ter, or evaluate:NAME for a module of `evaluate`. The first selects the model.
        fast_paths: Use hf_dual's faster code for its own architectures. It rounds otherwise than transformers does.
        push_to_hub: Upload the finished model to the Hub. The repository is private unless you give `public`.
        public: Make the Hub repository public, so that anyone can download the model and read its lexicon.
        with_phrases: Upload the phrase table, which quotes the training text. By default only a private push does.
        hub_model_id: The Hub repository, such as user/model. By default it is named after the output folder.
        hub_private_repo: Whether the Hub repository is private, as it is by default. False is the same as `public`.
        hub_revision: The branch of the Hub repository that gets the model.
    """

    output_dir: str | None = None
    max_steps: int = -1
    learning_rate: Weight = 5e-5
    warmup_share: Rate | None = None
    decay_share: Share = 1.0
    muon: bool = False
    dropout: Rate | None = None
    seed: Seed = 42
    max_tokens_per_batch: Size | None = None
    gradient_accumulation_steps: Size = 1
    tokens_per_update: Size | None = None
    batches_per_update: Size = 1
    per_device_train_batch_size: Size = 4096
    per_device_eval_batch_size: Size = 4096
    average_checkpoints: Size = 1
    average_steps: Positive = 0.05
    early_stopping_patience: Size | None = None
    metrics: list[str] | None = None
    fast_paths: bool = True
    push_to_hub: bool = False
    public: bool = False
    with_phrases: bool | None = None
    hub_model_id: str | None = None
    hub_private_repo: bool | None = None
    hub_revision: str | None = None


@dataclass
class MethodSettings:
    """The settings of training the two directions.

    Args:
        lambda_xy: The weight λ of the squared duality gap in the loss of the x→y model. The paper has 0.01.
        lambda_yx: The weight λ of the squared duality gap in the loss of the y→x model.
        label_smoothing_factor: The label smoothing of the two likelihoods. The duality gap is never smoothed.
        phrase_share: Phrase-pair augmentation: the share of the sentence pairs that are made from aligned phrases.
        chain_share: The share of the augmented sentence pairs that are chains of rare phrases and made-up names.
        hint_share: Lexicon substitution: the share of the sources whose rare words are replaced by their translations.
        copy_attention: The weight of the loss term that makes one attention head look at the token that it copies.
        tie_directions: Let the two directions train one set of weight matrices, which must be equal at the start.
        vocabulary_share: Sampled softmax on a CPU: the share of the vocabulary drawn as negatives. 1 is the full one.
        r_drop: The weight of R-Drop, the loss term that makes two passes with different dropout predict alike.
        r_drop_share: The share of the steps that have R-Drop, which makes a step take about 1.7 times as long.
        rehearsal_share: Replay: the share of the training text that the starting model has written and translated.
        validation_sentences: The most validation sentences that an evaluation during training uses.
        plateau_patience: After this many evaluations with no better score or loss, decay the learning rate and end.
        data_seed_offset: A number that is added to the seed of the batches, so that a later stage gets other batches.
    """

    lambda_xy: Weight = 0.0
    lambda_yx: Weight = 0.0
    label_smoothing_factor: Rate = 0.0
    phrase_share: Rate = 0.0
    chain_share: Share = 0.0
    hint_share: Share = 0.0
    copy_attention: Weight = 0.0
    tie_directions: bool = False
    vocabulary_share: Share = 1.0
    r_drop: Weight = 0.0
    r_drop_share: Share = 1.0
    rehearsal_share: Rate = 0.0
    validation_sentences: Size | None = None
    plateau_patience: Count = 0
    data_seed_offset: Count = 0


@dataclass
class SemiSettings:
    """The settings of learning from monolingual text.

    Args:
        method: The round trip (iterative back-translation), the dual game, or one-shot back-translation as a baseline.
        back_translation: The search that translates monolingual text. By default greedy, or in the game sample.
        num_samples: K, the number of translations of each monolingual sentence. By default 1, or in the game 2.
        back_translation_beams: The beam size if monolingual text is translated by beam search. At least K is used.
        temperature: The softmax temperature if monolingual text is translated by sampling.
        generation_batch_size: The monolingual sentences of each language that are translated with the same weights.
        real_share: The share of the steps that train on the parallel corpus, at the start: 0.3, or in the game 0.4.
        final_real_share: The share of such steps at the end. By default it stays the same, or in the game is halved.
        ema_decay: The decay of the moving average of the weights that translates the monolingual text: 0.99.
        lm_reward_weight: The language model's part of the game's reward: 0.3, or with `paper_update` 0.005.
        policy_weight: The weight of the policy gradient in the game's loss.
        paper_update: Play the game as published: with beam search, rewards of whole sentences and no baseline.
        table_teaches: Let a phrase table translate in the round trip for as long as it validates better than the model.
    """

    method: Literal["round-trip", "game", "back-translation"] = "round-trip"
    back_translation: Literal["sample", "greedy", "beam"] = None  # type: ignore[assignment]
    num_samples: Size = None  # type: ignore[assignment]
    back_translation_beams: Size = 4
    temperature: Positive = 0.5
    generation_batch_size: Size = 2048
    real_share: Share = None  # type: ignore[assignment]
    final_real_share: Share = None  # type: ignore[assignment]
    ema_decay: Share = None  # type: ignore[assignment]
    lm_reward_weight: Share = None  # type: ignore[assignment]
    policy_weight: Weight = 1.0
    paper_update: bool = False
    table_teaches: bool = True


def method_defaults(method: str, paper_update: bool, real_share: float | None) -> dict[str, Any]:
    """What the fields of `SemiSettings` are if they are None."""
    is_game = method == "game"
    real_share = (0.4 if is_game else 0.3) if real_share is None else real_share
    return {
        "back_translation": "beam" if paper_update else "sample" if is_game else "greedy",
        "num_samples": 2 if is_game else 1,
        "real_share": real_share,
        "final_real_share": real_share / 2 if is_game else real_share,
        "ema_decay": 0.0 if paper_update else 0.99,
        "lm_reward_weight": 0.005 if paper_update else 0.3,
    }
