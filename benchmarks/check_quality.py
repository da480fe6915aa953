"""How well `hf-dual check` finds faults.

    python benchmarks/check_quality.py MODEL --labelled FILE --to LANG [--fit]
    python benchmarks/check_quality.py MODEL --deleted DATA --aligned_with DATA --to LANG

The labelled rows have 0 or 1 under `hallucination` and `omission`. The first, third and so on are for `--fit`, which
prints weights and thresholds for `check/evidence.py`, and the others are for the figures.

With `--deleted`, one content word is taken out of each of 500 references: a word of four letters or more that is not
among its language's 30 commonest. Its source word is the one that `phrases/alignment.py` links to it alone. That
aligner learns from `--aligned_with`, and has nothing to do with the dual model.
"""

import argparse
import json
import random
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from hf_dual import DualChecker, DualModel
from hf_dual.check import evidence
from hf_dual.data.corpus import open_corpus
from hf_dual.data.request import Request, Row
from hf_dual.data.words import is_mark, split_words
from hf_dual.decoding.word_scores import WordScorer
from hf_dual.engines.choice import open_engines
from hf_dual.phrases.alignment import align
from hf_dual.runtime.console import command


def auc(scores: np.ndarray, labels: np.ndarray) -> float:
    bad, good = scores[labels][:, None], scores[~labels]
    return float(np.mean((bad > good) + 0.5 * (bad == good)))


def regression(table: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Logistic, by Newton's method, with a unit ridge on the standardised weights."""
    ridge, weights = np.diag(table.var(axis=0)), np.zeros(table.shape[1])
    for _ in range(20):
        p = 1 / (1 + np.exp(-table @ weights))
        weights -= np.linalg.solve(table.T * (p * (1 - p)) @ table + ridge, table.T @ (p - labels) + ridge @ weights)
    return weights


def labelled(model: DualModel, lang: str, path: str, fit: bool) -> None:
    there, back = open_engines(model).translators(lang)
    records = [json.loads(line) for line in Path(path).read_bytes().splitlines()][not fit :: 2]
    rows = [(record[there.source_lang].strip(), record[there.target_lang].strip()) for record in records]
    labels = {fault: np.array([record[fault] == 1 for record in records]) for fault in evidence.WEIGHTS}
    if fit:
        sources = evidence.judge(WordScorer(back), [(y, x) for x, y in rows])
        values = list(map(evidence.features, sources, evidence.judge(WordScorer(there), rows)))
        for fault, names in evidence.WEIGHTS.items():
            weights = regression(table := np.array([[row[name] for name in names] for row in values]), labels[fault])
            p, bars = 1 / (1 + np.exp(-table @ weights)), np.arange(1, 20) / 20
            f1 = [2 * labels[fault][p >= bar].sum() / ((p >= bar).sum() + labels[fault].sum()) for bar in bars]
            print(fault, dict(zip(names, weights.round(1).tolist(), strict=True)), "threshold", bars[np.argmax(f1)])
        return
    findings, ratios = DualChecker(model, lang).findings(rows), np.array([len(x) / len(y) for x, y in rows])
    for fault, truth in labels.items():
        scores = np.array([getattr(finding, f"{fault}_score") or 0 for finding in findings])
        flagged = np.array([fault in finding.flags for finding in findings])
        by_length = max(auc(one, truth) for one in (ratios, -ratios, np.abs(np.log(ratios))))
        print(
            f"{fault}: {truth.sum()} of {len(truth)} rows, AUC {auc(scores, truth):.3f} (length ratio {by_length:.3f}),"
            f" precision {truth[flagged].mean():.2f}, recall {flagged[truth].mean():.2f}"
        )


def deleted(model: DualModel, lang: str, data: str, aligned_with: str) -> None:
    there, back = open_engines(model).translators(lang)
    request, chance = Request((there.source_lang, there.target_lang)), random.Random(0)
    rows, more = (
        [(split_words(x), split_words(y)) for x, y in open_corpus(name, request, "test") if x and y]
        for name in (data, aligned_with)
    )
    common = {word for word, _ in Counter(word.strip().lower() for _, y in more for word in y).most_common(30)}
    whole, cut, lost = [], [], list[int]()
    for (x, y), links in zip(rows, align(rows + more), strict=False):
        single = [(i, j) for i, j in links if sum(i == a or j == b for a, b in links) == 1]
        single = [(i, j) for i, j in single if len(word := y[j].strip()) > 3 and word.lower() not in common]
        if single and len(lost) < 500:
            i, j = chance.choice(single)
            whole.append(("".join(x), "".join(y)))
            cut.append(("".join(x), "".join(y[:j] + y[j + 1 :]).strip()))
            lost.append(i)
    for name, texts in {"With a word deleted": cut, "With the whole reference": whole}.items():
        sides = [one.marked for one in evidence.judge(WordScorer(back), [t[::-1] for t in texts])]
        found = np.mean([side[index][1] for side, index in zip(sides, lost, strict=True)])
        shares = [np.mean([is_marked for word, is_marked in side if not is_mark(word)]) for side in sides]
        print(f"{name}, `omitted` has it in {found:.1%} of {len(lost)} rows, and {np.mean(shares):.1%} of all words.")


def flagged(model: DualModel, lang: str, data: str, count: int) -> None:
    """Each set has a checker of its own, so a dual model without thresholds finds them in that set alone."""
    there, _ = model.translators(lang)
    rows = list(islice(open_corpus(data, Request((there.source_lang, there.target_lang)), "test"), count))
    unrelated: list[Row] = [
        (x, y) for (x, _), (_, y) in zip(rows, rows[count // 2 :] + rows[: count // 2], strict=True)
    ]
    for name, some in {"right": rows, "unrelated": unrelated}.items():
        checker = DualChecker(model, lang)
        for form, shape in {"plain": "{}", "with markup": "<p>{}</p> https://a.org"}.items():
            found = checker.findings([(shape.format(x), shape.format(y)) for x, y in some])
            share = np.mean([bool({"hallucination", "omission"} & {*one.flags}) for one in found])
            print(f"Of {len(some)} {name} pairs, {form}, {share:.0%} are flagged, from {checker.thresholds}.")


def changed(model: DualModel, lang: str, data: str, count: int) -> None:
    """Errors of one word, made in English translations."""
    there, _ = model.translators(lang)
    rows = list(open_corpus(data, Request((there.source_lang, there.target_lang)), "test"))
    checker = DualChecker(model, lang)
    checker.thresholds = checker.thresholds or evidence.THRESHOLDS
    others = {"man": "woman", "woman": "man", "black": "white", "white": "black", "dog": "cat", "two": "three"}
    errors = {
        "a lost negation": (" not ", lambda _: " "),
        "another word": (rf"\b(?:{'|'.join(others)})\b", lambda word: others[word[0]]),
    }
    for name, (pattern, change) in errors.items():
        wrong = [(x, re.sub(pattern, change, y, count=1)) for x, y in rows if re.search(pattern, y) and len(y) < 100]
        found = checker.check(*zip(*wrong[:count], strict=True)) if wrong else []
        flags = sum(bool({"hallucination", "omission"} & {*one["flags"]}) for one in found)
        marks = sum(bool(one["omitted"] or one["unsupported"]) for one in found)
        print(f"Of {len(found)} translations with {name}, {flags} are flagged, and {marks} have some word marked.")


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--to", metavar="LANG", required=True)
    parser.add_argument("--labelled", metavar="FILE")
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--deleted", metavar="DATA")
    parser.add_argument("--aligned_with", metavar="DATA")
    parser.add_argument("--flagged", metavar="DATA", help="Right pairs, to flag as they are and shuffled.")
    parser.add_argument("--changed", metavar="DATA", help="Right pairs into English, of which to change one word.")
    parser.add_argument("--count", type=int, default=300, help="Rows of those two.")
    arguments = parser.parse_args(argv)
    model = DualModel.from_pretrained(arguments.model)
    if arguments.labelled:
        labelled(model, arguments.to, arguments.labelled, arguments.fit)
    if arguments.flagged:
        flagged(model, arguments.to, arguments.flagged, arguments.count)
    if arguments.changed:
        changed(model, arguments.to, arguments.changed, arguments.count)
    if arguments.deleted:
        deleted(model, arguments.to, arguments.deleted, arguments.aligned_with or arguments.deleted)


if __name__ == "__main__":
    main()
