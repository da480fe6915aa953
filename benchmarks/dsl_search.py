"""Variants of the dual stage, each from the same warm start, scored on the validation set alone.

    python benchmarks/dsl_search.py --trials weight=0 weight=0.01 weight=0.03,huber=5 \
        --init_from PAIR --train DATA --validation DATA [other flags of recipes/dsl.py]

A trial is a list of NAME=VALUE: fields of `Variant`, `steps`, or training arguments. With the same seed, trials have
the same batches. Each prints a row for its last weights: BLEU by plain beam search, and the mean
−log P and gap² of a validation pair.
"""

import argparse
import contextlib
import dataclasses
import itertools
import random
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import yaml
from torch import Tensor, nn

from hf_dual import DualModel, DualSeq2SeqTrainer, stages
from hf_dual.data.batching import token_batches
from hf_dual.data.mixing import shuffled
from hf_dual.errors import InputError
from hf_dual.evaluation.metrics import score_translations
from hf_dual.evaluation.systems import by_direction
from hf_dual.inference.translation import translate
from hf_dual.losses import duality_gap, smoothed_nll
from hf_dual.models.dropout import set_dropout
from hf_dual.models.scorers import evaluating
from hf_dual.stages import schedule
from hf_dual.stages.run import Run

BEAMS = 5


@dataclasses.dataclass(frozen=True)
class Variant:
    weight: float = 0.01  # λ, of both directions; 0 is the control
    ramp: bool = False  # λ rises from 0 to twice `weight`
    centre: bool = False  # the batch's mean gap is taken off
    per_token: bool = False  # gap² / length, scaled so that λ means the same at 16 tokens
    huber: float = torch.inf  # beyond so many nats, the penalty grows linearly
    part: str = "whole"  # or the gap's "clean" part, without dropout, or its "noise", which is the rest
    dropout: float | None = None
    # Each step may also have a batch of monolingual sentences with the warm start's translations of them.
    translated: int = 0  # sentences of each language
    candidates: int = 1  # of each; several are centred on their own mean gap, and move only their author
    translated_weight: float = 0.01  # λ on these
    reconstruction: float = 0.0  # the weight of their likelihood, as in back-translation


class VariantTrainer(DualSeq2SeqTrainer):
    """gap² has the gradient of 2·gap times the gap, with the first factor held constant. A variant changes that one."""

    variant: Variant
    translated: Iterator[tuple[int, dict[str, Any]]]

    def sentence_terms(self, model: nn.Module, inputs: dict[str, Any]) -> dict[str, Tensor]:
        terms, variant = super().sentence_terms(model, inputs), self.variant
        if not model.training:
            return terms
        factor = terms["gap"].detach()
        if variant.part != "whole":
            with evaluating(self.model):
                clean = super().sentence_terms(self.model, inputs)["gap"]
            factor = {"clean": clean, "noise": factor - clean}[variant.part]
        if variant.centre:
            factor = factor - factor.mean()
        if variant.per_token:
            factor = factor * 32 / sum((inputs[way]["labels"] >= 0).sum(dim=1) for way in ("xy", "yx"))
        weight = variant.weight * (2 * self.state.global_step / self.state.max_steps if variant.ramp else 1)
        loss = terms["loss"] + 2 * weight * factor.clamp(-variant.huber, variant.huber) * terms["gap"]
        return terms | {"loss": loss + self.translated_loss(model) if variant.translated else loss}

    def translated_loss(self, model: nn.Module) -> Tensor:
        (side, inputs), variant = next(self.translated), self.variant
        outputs = model(**self._prepare_inputs(inputs))
        back = outputs["xy" if side else "yx"]
        x, xy, y, yx = (outputs[name].log_p for name in ("x", "xy", "y", "yx"))
        if variant.candidates > 1:
            gap = duality_gap(x, xy.detach() if side else xy, y, yx if side else yx.detach())
            gap = gap.view(-1, variant.candidates)
            gap = gap - gap.mean(dim=1, keepdim=True)
        else:
            gap = duality_gap(x, xy, y, yx)
        likelihood = smoothed_nll(back.log_p, back.smoothing_term, self.args.label_smoothing_factor)
        return variant.translated_weight * gap.square().mean() + variant.reconstruction * likelihood.mean()


def translated_batches(run: Run, pair: DualModel, variant: Variant, tokens: int) -> list[tuple[int, dict[str, Any]]]:
    """Each with the side that is real text. A sentence's candidates lie next to each other."""
    batches, k = [], variant.candidates
    for side, rows in enumerate(run.corpora.monolingual):
        if rows is None:
            raise InputError("A trial with `translated` needs --source_mono and --target_mono.")
        sentences = list(itertools.islice(shuffled(rows, "search"), variant.translated))
        beams = translate(pair, sentences, run.languages[1 - side], k, dual=False, n_best=k if k > 1 else None)
        groups: list[list[Any]] = [
            pair.encode([(found.text, sentence) if side else (sentence, found.text) for found in beam])
            for sentence, beam in zip(sentences, beams, strict=True)
        ]
        groups = [group for group in groups if len(group) == k and all(group)]
        lengths = [k * max(len(ids) for example in group for ids in example) for group in groups]
        for batch in token_batches(lengths, tokens):
            batches.append((side, pair.collate([example for index in batch for example in groups[index]])))
    random.Random(run.arguments.seed).shuffle(batches)
    return batches


def settings(trial: str) -> dict[str, Any]:
    given = {}
    for name, _, value in (part.partition("=") for part in trial.split(",")):
        given[name] = yaml.safe_load(value)
        if isinstance(given[name], str):  # YAML takes 2e-3 for text
            with contextlib.suppress(ValueError):
                given[name] = float(value)
    return given


def try_out(run: Run, warm: DualModel, number: int, trial: str) -> list[float]:
    given = settings(trial)
    variant = Variant(**{f.name: given.pop(f.name) for f in dataclasses.fields(Variant) if f.name in given})
    quiet = {"eval_strategy": "no", "save_strategy": "no", "logging_strategy": "no"}
    pair = warm.trainable_copy()
    if args := schedule.dual_arguments(run, pair, f"trial-{number}", lambda_xy=0.0, lambda_yx=0.0, **quiet | given):
        if variant.dropout is not None:
            set_dropout([pair.forward_model, pair.backward_model], variant.dropout)
        trainer = VariantTrainer(pair, args, train_dataset=run.corpora.train)
        trainer.variant = variant
        if variant.translated:
            trainer.translated = itertools.cycle(translated_batches(run, warm, variant, args.max_tokens_per_batch))
        trainer.train()
        trainer.accelerator.unwrap_model(pair, keep_fp32_wrapper=False)
    bleus = []
    for direction, sources, references in by_direction(pair, run.corpora.validation):
        lang = direction.target_lang
        found = translate(pair, sources, lang, BEAMS, dual=False)
        bleus.append(score_translations([beam[0].text for beam in found], references, lang).bleu)
    scores = pair.score(run.corpora.validation)
    losses = torch.tensor([[-(s["log_p_y_given_x"] + s["log_p_x_given_y"]) / 2, s["gap"] ** 2] for s in scores])
    return [*bleus, sum(bleus) / 2, *losses.nanmean(dim=0).tolist()]


@stages.command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--trials", nargs="+", required=True)
    parser.add_argument("--init_from", metavar="PAIR", required=True, help="A warm start, with language models.")
    flags, others = parser.parse_known_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        run = stages.start([*others, "--init_from", flags.init_from, "--output_dir", folder])
        warm = stages.with_language_models(run, stages.initial_pair(run))
        forward, backward = warm.config.directions
        print(f"| Trial | BLEU {forward} | BLEU {backward} | Mean | −log P | gap² |\n" + "|---" * 6 + "|", flush=True)
        for number, trial in enumerate(flags.trials):
            figures = " | ".join(f"{value:.2f}" for value in try_out(run, warm, number, trial))
            print(f"| `{trial}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
