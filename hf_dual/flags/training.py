"""The fields that `DualTrainingArguments` and `DualSemiArguments` add to transformers' own."""

from dataclasses import dataclass
from typing import Any

from hf_dual.flags.parser import flag

METHODS, SEARCHES = ("round-trip", "game", "back-translation"), ("sample", "greedy", "beam")
METRICS_HELP = "bleu, chrf, chrf++, ter, or evaluate:NAME to run a module of `evaluate`. The first one decides."


def method_defaults(method: str, paper_update: bool) -> dict[str, Any]:
    is_game = method == "game"
    return {
        "back_translation": "beam" if paper_update else "sample" if is_game else "greedy",
        "num_samples": 2 if is_game else 1,
        "real_share": 0.4 if is_game else 0.3,
        "ema_decay": 1.0 if method == "back-translation" else 0.0 if paper_update else 0.99,
        "lm_reward_weight": 0.005 if paper_update else 0.3,
    }


def final_real_share(method: str, real_share: float) -> float:
    return real_share / 2 if method == "game" else real_share


@dataclass
class DualFlags:
    lambda_xy: float = flag(0.0, "Weight of the squared gap in the x→y model's loss.")
    lambda_yx: float = flag(0.0, "Weight of the squared gap in the y→x model's loss.")
    max_tokens_per_batch: int = flag(1500, "Most tokens on either side of one device's batch, padding included.")
    per_device_train_batch_size: int = flag(4096, "Most sentences in one device's batch.")
    per_device_eval_batch_size: int = flag(4096, "Most sentences that one device translates or scores at once.")
    average_checkpoints: int = flag(1, "End on the mean of the weights at so many of the last steps.")
    average_steps: float = flag(0.05, "How far apart those steps are: a number, or below 1 a share of all.")
    fast_paths: bool = flag(True, "Use tuned code. With --no_fast_paths the results are the same, but come later.")
    phrase_share: float = flag(0.0, "The share of the dual stage's pairs that are made anew, from aligned phrases.")
    chain_share: float = flag(0.0, "The share of those that are chains of rare phrases and made-up names.")
    copy_attention: float = flag(0.0, "Weight of the term that makes one head look at the token that it copies.")
    hint_share: float = flag(0.0, "The share of sources whose rare words the lexicon translates in advance.")
    tie_directions: bool = flag(False, "Let both directions train one set of matrices.")
    vocabulary_share: float = flag(1.0, "Of the tokens that a batch lacks, the share that a step on a CPU scores.")
    r_drop: float = flag(0.0, "Weight of the term that makes two passes, under other dropout, predict alike.")
    attention_agreement: float = flag(0.0, "Weight of the term that makes the directions attend to the same links.")
    muon: bool = flag(False, "Train the layers' matrices with Muon and the rest with AdamW, in place of --optim.")
    early_stopping_patience: int | None = flag(None, "End a stage after so many evaluations without a better score.")
    plateau_patience: int = flag(0, "Cool down and end after so many evaluations with no better score or loss.")
    public: bool = flag(False, "Push to a public repository. Without this flag it is private.")
    with_phrases: bool | None = flag(None, "Push the phrase table, which quotes your text. By default only privately.")
    metrics: list[str] | None = flag(None, METRICS_HELP, metavar="NAME ...")


@dataclass
class SemiFlags:
    method: str = flag("round-trip", "back-translation is the one-shot baseline.", choices=METHODS)
    back_translation: str = flag(None, "How text is translated: greedy, or in the game sample.", choices=SEARCHES)
    num_samples: int = flag(None, "K, the translations of each sentence: 1, or in the game 2.")
    back_translation_beams: int = flag(4, "The beam size of --back_translation beam; at least K is used.")
    temperature: float = flag(0.5, "Of --back_translation sample.")
    generation_batch_size: int = flag(2048, "Sentences of a language translated at once; by default 40 steps' worth.")
    real_share: float = flag(None, "The share of steps on real pairs: 0.3, or in the game at first 0.4.")
    final_real_share: float = flag(None, "That share at the last step: the same, or in the game half of it.")
    ema_decay: float = flag(None, "Of the moving average of the weights that translates: 0.99.")
    lm_reward_weight: float = flag(None, "a, the LM's part of the game's reward: 0.3, or in the paper 0.005.")
    policy_weight: float = flag(1.0, "Multiplies the game's policy gradient.")
    paper_update: bool = flag(False, "The game as published: beams, whole-sentence rewards and no baseline.")
