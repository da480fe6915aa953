"""The first lines of a report, for somebody who decides on the work: how good the model is, and what it lacks."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from hf_dual.data.languages import english_name
from hf_dual.data.words import Words
from hf_dual.evaluation.metrics import BLEU
from hf_dual.evaluation.systems import System
from hf_dual.reporting.report import as_text
from hf_dual.storage.names import UNKNOWN_WORDS_FILE

_SHOWN, _LISTED = 15, 2000  # unknown words of a language


class UnknownWords(NamedTuple):
    language: str
    share: float  # of the monolingual text's running words
    commonest: list[tuple[str, int]]


def unknown_words(language: str, text: Iterable[Words], known: Container[str]) -> UnknownWords:
    """`known` has words in small letters. A word is listed in its commonest spelling."""
    counts = Counter(word for words in text for word in map(str.lstrip, words) if word[:1].isalpha())
    unknown, spellings = Counter[str](), dict[str, str]()
    for word, count in counts.most_common():
        if word.lower() not in known:
            unknown[spellings.setdefault(word.lower(), word)] += count
    return UnknownWords(language, unknown.total() / max(1, counts.total()), unknown.most_common(_LISTED))


def overview(
    shipped: Sequence[System], others: dict[str, System], scored_on: str, unknown: Sequence[UnknownWords], quotes: bool
) -> str:
    """`shipped` has the saved model's rows, and `others` each other model's best. A model card `quotes` no word."""
    lines = []
    for way, output in shipped[-1].outputs.items():
        baselines = {"copying the source unchanged": replace(output, translations=output.sources)}
        baselines |= {"its plain beam search": shipped[0].outputs[way]} if shipped[1:] else {}
        baselines |= {f'the model "{name}"': system.outputs[way] for name, system in others.items()}
        compared = ", ".join(f"{name} has {BLEU.score(own):.1f}" for name, own in baselines.items())
        lines.append(
            f"- Into {english_name(output.lang)}, the model scores **{BLEU.score(output):.1f} BLEU** out of 100 on "
            f"{len(output.sources):,} {scored_on}. To compare, {compared}."
        )
    lines += [
        f"- Of the words in the monolingual {english_name(own.language)} text, {own.share:.0%} are in no training "
        "pair, so the model has never seen them translated."
        for own in unknown
    ]
    parts = ["## In short", "\n".join(lines)]
    if quotes and (listed := [own for own in unknown if own.commonest]):
        parts.append(
            f"These are the commonest of them. `{UNKNOWN_WORDS_FILE}` lists more; have its empty cells filled in, and "
            "give it to the next run as `--dictionary`."
        )
        parts += [f"<p>{as_text(', '.join(word for word, _ in own.commonest[:_SHOWN]))}</p>" for own in listed]
    return "\n\n".join(parts)


def word_list(languages: tuple[str, str], unknown: Sequence[UnknownWords]) -> str:
    """As a table with one empty cell in each row, the commonest first."""
    entries = [(count, word, own.language) for own in unknown for word, count in own.commonest]
    rows = [(*languages, "count")]
    for count, word, language in sorted(entries, key=lambda entry: -entry[0]):
        rows.append((word, "", str(count)) if language == languages[0] else ("", word, str(count)))
    return "".join("\t".join(row) + "\n" for row in rows)
