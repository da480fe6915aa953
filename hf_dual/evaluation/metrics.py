"""The metrics that `--metrics` can name: four of sacrebleu's, and any module of `evaluate`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sacrebleu import metrics
from sacrebleu.significance import PairedTest

from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.words import composed
from hf_dual.errors import InputError, first_line
from hf_dual.evaluation.bleu import bleu_from_statistics, bleu_tokenizer

DEFAULT_METRICS = ("bleu", "chrf")
_LABELS = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++", "ter": "TER"}
_MODULE = "evaluate:"
_LOWER, _ERROR_RATES = ":lower", ("ter", "wer", "cer", "character", "charcut_mt")


@dataclass
class Output:
    """What a metric is given. Its accents are composed, so that equal text scores as equal."""

    lang: str
    sources: list[str]
    references: list[str]
    translations: list[str]

    def __post_init__(self) -> None:
        self.sources, self.references = composed(self.sources), composed(self.references)
        self.translations = composed(self.translations)


class Figure(NamedTuple):
    """A score, half the width of its 95% confidence interval, and its p-value, which the baseline itself lacks."""

    score: float
    ci: float
    p: float | None
    signature: str


class Metric:
    """One of sacrebleu's metrics. A corpus's score follows from the sum of its sentences' `statistics`."""

    def __init__(self, name: str) -> None:
        self.name, self.label, self.sign = name, _LABELS.get(name, name), -1 if name in _ERROR_RATES else 1

    @property
    def logged_names(self) -> tuple[str, str, str]:
        """In an evaluation: the mean of both directions, and each of them."""
        return self.name, f"{self.name}_xy", f"{self.name}_yx"

    def score(self, output: Output) -> float:
        # sacrebleu itself would silently score as many sentences as the shorter list has.
        if (count := len(output.translations)) != len(output.references) or not count:
            raise InputError(f"Cannot score {count} translations against {len(output.references)} references.")
        return self._metric(output).corpus_score(output.translations, None).score

    def statistics(self, output: Output) -> np.ndarray:
        return np.array(self._metric(output)._extract_corpus_statistics(output.translations, None))

    def from_statistics(self, sums: np.ndarray) -> np.ndarray:
        """For many sums, along the last axis."""
        if self.name == "bleu":
            return bleu_from_statistics(sums)
        metric = self._metric(Output("", [], [""], []))
        return np.apply_along_axis(lambda row: metric._compute_score_from_stats(row.tolist()).score, -1, sums)

    def compare(self, outputs: Sequence[Output], resamples: int) -> list[Figure]:
        """Each against the first, by the paired bootstrap (Koehn 2004)."""
        metric = self._metric(outputs[0])
        signature = str(metric.get_signature())
        named: list[Any] = [(str(number), output.translations) for number, output in enumerate(outputs)]
        _, results = PairedTest(named, {self.name: metric}, None, test_type="bs", n_samples=resamples)()
        first, *others = column = list[Any](results.values())[1]
        # Between equal outputs no resample exceeds the difference of 0, which sacrebleu reports as p = 0.001.
        p_values = [None, *(1.0 if result.score == first.score else float(result.p_value) for result in others)]
        return [
            Figure(float(result.score), float(result.ci), p, signature)
            for result, p in zip(column, p_values, strict=True)
        ]

    def _metric(self, output: Output) -> Any:
        if self.name == "bleu":
            return metrics.BLEU(tokenize=bleu_tokenizer(output.lang, output.references), references=[output.references])
        if self.name == "ter":
            is_unspaced = bool(
                np.mean([bool(UNSPACED_LETTER.search(reference)) for reference in output.references]) > 0.5
            )
            return metrics.TER(normalized=is_unspaced, asian_support=is_unspaced, references=[output.references])
        return metrics.CHRF(word_order=self.name.count("+"), references=[output.references])


BLEU, CHRF = Metric("bleu"), Metric("chrf")


class ModuleMetric(Metric):
    """Its score is the module's own. Intervals, p-values and tuning go by the mean of its scores of the sentences."""

    def __init__(self, given: str) -> None:
        import evaluate  # which takes a second

        self.path = given.removesuffix(_LOWER)
        super().__init__(Path(self.path).stem)
        self.sign = -1 if given.endswith(_LOWER) else self.sign
        with self._reporting("cannot be loaded by `evaluate`"):
            self.module = evaluate.load(str(Path(self.path).expanduser()), keep_in_memory=True)
        self.score(Output("en", ["Ein Hund.", "Ja."], ["A dog.", "Yes."], ["A dog.", "No."]))  # so that it fails early

    def score(self, output: Output) -> float:
        return self._computed(output)[0]

    def statistics(self, output: Output) -> np.ndarray:
        _, scores = self._with_sentences(output)
        return np.stack([scores, np.ones(len(scores))], axis=1)

    def from_statistics(self, sums: np.ndarray) -> np.ndarray:
        return sums[..., 0] / np.maximum(sums[..., 1], 1)

    def compare(self, outputs: Sequence[Output], resamples: int) -> list[Figure]:
        wholes, by_sentence = zip(*map(self._with_sentences, outputs), strict=True)
        scores = np.array(by_sentence, dtype=float)
        draws = np.random.default_rng(12345).integers(scores.shape[1], size=(resamples, scores.shape[1]))
        means, figures = [row[draws].mean(axis=1) for row in scores], list[Figure]()
        for whole, row, resampled in zip(wholes, scores, means, strict=True):
            observed, gains = (row - scores[0]).mean(), resampled - means[0]
            p = (np.sum(np.abs(gains - observed) >= abs(observed)) + 1) / (resamples + 1)
            low, high = np.quantile(resampled, [0.025, 0.975])
            figures.append(Figure(whole, float(high - low) / 2, float(p) if figures else None, ""))
        return figures

    def _with_sentences(self, output: Output) -> tuple[float, list[float]]:
        whole, each = self._computed(output)
        if each is None:
            rows = zip(output.sources, output.references, output.translations, strict=True)
            each = [self.score(Output(output.lang, [x], [r], [y])) for x, r, y in rows]
        return whole, each

    def _computed(self, output: Output) -> tuple[float, list[float] | None]:
        """The corpus's score, and the sentences' if the module gives them."""
        features = self.module.features[0] if isinstance(self.module.features, list) else self.module.features
        is_nested = hasattr(features.get("references"), "feature")
        texts = {"sources": output.sources, "predictions": output.translations}
        inputs = {**texts, "references": [[reference] if is_nested else reference for reference in output.references]}
        with self._reporting("failed"):
            result = self.module.compute(**{name: value for name, value in inputs.items() if name in features})
        result = result if isinstance(result, dict) else {"score": result}
        keys = [key for key in ("mean_score", "score", self.name, "scores", "f1", *result) if key in result]
        whole = next((result[key] for key in keys if isinstance(result[key], Real)), None)
        lists = (result[key] for key in keys if key in (self.name, "scores", "f1") or len(result) <= 2)
        each = next((list(values) for values in lists if np.shape(values) == (len(output.translations),)), None)
        if whole is None and each is None:
            raise InputError(f"The metric {self.path} gives no score, only {', '.join(result)}.")
        return float(np.mean(each or []) if whole is None else whole), each

    @contextmanager
    def _reporting(self, fault: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a module raises what it likes
            raise InputError(f"The metric {self.path} {fault}: {first_line(error)}") from error


def load_metrics(names: Iterable[str] | None) -> list[Metric]:
    """A name may be several with commas between them."""
    listed = [names] if isinstance(names, str) else names or DEFAULT_METRICS
    metrics = list(dict.fromkeys(_load(name) for some in listed for name in some.split(",") if name))
    if not metrics or len({metric.name for metric in metrics}) < len(metrics):
        raise InputError(f"--metrics needs one or more metrics of different names; it has {' '.join(listed)!r}.")
    return metrics


def with_prefix(name: str) -> str:
    """As it must be written. Only sacreBLEU's metrics and the path of a user's own script need no prefix."""
    path = Path(name.removesuffix(_LOWER)).expanduser()
    is_script = (path.suffix == ".py" and path.is_file()) or (path / f"{path.name}.py").is_file()
    return name if name.lower() in _LABELS or name.startswith(_MODULE) or is_script else _MODULE + name


@cache
def _load(name: str) -> Metric:
    if name != with_prefix(name):
        raise InputError(
            f"The metric {name} is none of {', '.join(_LABELS)}. To fetch and run the code of a module of the "
            f"`evaluate` library, write {with_prefix(name)}."
        )
    if name.lower() not in _LABELS:
        return ModuleMetric(name.removeprefix(_MODULE))
    return {"bleu": BLEU, "chrf": CHRF}.get(name, Metric(name)) if name in _LABELS else _load(name.lower())
