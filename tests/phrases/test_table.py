"""The n-gram model, the phrase table, its decoder and the lexicon, on a language whose right answers are known."""

import itertools
import math
import pickle
import random

import numpy as np
import pytest
from builders import ENGLISH, GERMAN, PAIRS
from hypothesis import given
from hypothesis import strategies as st

from hf_dual.data.words import composed, split_words
from hf_dual.decoding.generators import from_table
from hf_dual.phrases.aligned import AlignedCorpus, phrase_pairs
from hf_dual.phrases.bank import PhraseBank
from hf_dual.phrases.corpus import align_corpus
from hf_dual.phrases.decoder import train_phrases
from hf_dual.phrases.forms import Endings, Forms
from hf_dual.phrases.lexicon import Lexicon
from hf_dual.phrases.ngrams import EDGE, train_ngrams
from hf_dual.phrases.table import count_phrases
from hf_dual.phrases.text_map import TextMap
from hf_dual.phrases.tokens import to_text, to_tokens
from hf_dual.storage.table_files import read_table, write_table

ROWS = [
    ("the garden is small .", "der Garten ist klein ."),
    ("the house is small .", "das Haus ist klein ."),
    ("the house is old .", "das Haus ist alt ."),
]


def word_for_word(rows):
    pairs = [(split_words(x), split_words(y)) for x, y in rows]
    return AlignedCorpus(pairs, [[(n, n) for n in range(len(x))] for x, _ in pairs])


def decoder_of(rows, earlier=None):
    return train_phrases(word_for_word(rows), [y for _, y in rows], earlier)


@pytest.fixture(scope="module")
def decoder():
    return train_phrases(align_corpus(PAIRS[:300]), GERMAN[:300])


@given(st.text(alphabet=st.sampled_from("aB1 .,-„“(狗在é\t\x1f\u00a0")))
def test_tokens_give_their_text_back(text):
    assert to_text(to_tokens(text)) == " ".join(composed([text])[0].split())


@pytest.mark.parametrize("context", [EDGE, "", "der", "Hund schläft", "never seen"])
def test_the_ngram_model_is_a_distribution_after_any_context(context):
    sentences = [to_tokens(text) for text in GERMAN[:100]]
    model, vocabulary = train_ngrams(sentences, 3), {EDGE, "unseen", *itertools.chain(*sentences)}
    _, (state,) = model.advance(np.zeros(1), model.encode([tuple(filter(None, context.split(" ")))]))
    log_probs, _ = model.advance(np.full(len(vocabulary), state), model.encode([(word,) for word in vocabulary]))
    assert np.exp(log_probs).sum() == pytest.approx(1, abs=1e-4)


def test_kneser_ney_by_hand():
    # The tokens a, b and the edge follow 1, 1 and 2 different ones, and the discounts of 1 and 2 are 3/7 and 19/14.
    unigram = (1 - 3 / 7 + (2 * 3 / 7 + 19 / 14) / 4) / 4
    model = train_ngrams([("a", "b"), ("a",)], 2)
    assert np.exp(model.advance(np.zeros(1), model.encode([("b",)]))[0]) == pytest.approx([unigram])


@given(st.dictionaries(st.text("ab é\x1f", min_size=1, max_size=3), st.text("ab\té", max_size=5)))
def test_a_text_map_is_its_dict(entries):
    assert dict(TextMap.of(entries)) == entries and TextMap.of(entries).get("c") is None


@given(st.sets(st.tuples(st.integers(0, 4), st.integers(0, 5)), max_size=6))
def test_the_phrase_pairs_are_those_of_the_definition(links):
    def is_closed(a, b, c, d):
        inside = [(a <= i < b, c <= j < d) for i, j in links]
        return (True, True) in inside and all(x == y for x, y in inside) and max(b - a, d - c) <= 3

    slices = itertools.product(itertools.combinations(range(6), 2), itertools.combinations(range(7), 2))
    rows, spans = phrase_pairs([("a", "b"), ("abcde", "abcdef")], [[(0, 0)], sorted(links)], longest=3)
    assert sorted(map(tuple, spans[rows == 1].tolist())) == [(*x, *y) for x, y in slices if is_closed(*x, *y)]


def test_phrases_are_counted_by_hand():
    # "b" has no link, so it may join either neighbour.
    entries = count_phrases([(("a", "b", "c"), ("C", "A"))] * 2, [[(0, 1), (2, 0)]] * 2)
    assert entries == {
        "a": "2\tA\t2\t4",
        "a b": "2\tA\t2\t4",
        "c": "2\tC\t2\t4",
        "b c": "2\tC\t2\t4",
        "a b c": "2\tC A\t2\t2",
    }


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("the garden is old .", "der Garten ist alt ."),
        ("the house is Zürich 12", "das Haus ist Zürich 12"),
        ("gardens", "Garten"),
        ("smallgarden", "klein Garten"),
    ],
)
def test_the_decoder_translates_copies_and_guesses(source, expected):
    assert expected in [one.text for one in decoder_of(ROWS).translate([source], 1 if " " in source else 3)[0]]


def test_candidates_differ_come_best_first_and_score_as_their_features_say(decoder):
    for source, found in zip(ENGLISH[300:320], decoder.translate(ENGLISH[300:320], 8), strict=True):
        assert decoder.translate([source], 8) == [found]  # whatever else is in the batch
        scores = [sum(w * value for w, value in zip(decoder.weights, one.features, strict=True)) for one in found]
        assert [one.score for one in found] == pytest.approx(scores) and scores == pytest.approx(
            sorted(scores, reverse=True)
        )
        assert len({one.text for one in found}) == len(found) and found[0].text[0].isupper()


@given(st.text(max_size=30))
def test_any_text_gets_a_translation_and_a_hinted_form(decoder, text):
    assert decoder.translate([text])[0] and isinstance(Lexicon.of(word_for_word(ROWS)).substituted(text), str)


def test_an_update_adds_to_the_table_and_to_the_lexicon():
    new = [("the kettle is old .", "der Kessel ist alt .")]
    assert decoder_of(new, decoder_of(ROWS)).translate(["the kettle is small ."])[0][0].text == "der Kessel ist klein ."
    both = Lexicon.of(word_for_word(new), Lexicon.of(word_for_word(ROWS)))
    assert both.as_json() == Lexicon.of(word_for_word(ROWS + new)).as_json()


def test_a_table_comes_back_from_its_file_and_from_a_pickle(decoder, tmp_path):
    write_table(decoder, tmp_path / "table.npy")
    opened, sources = read_table(tmp_path / "table.npy"), [*ENGLISH[300:320], "", "Zürich gardens"]
    assert not opened.words.keys.flags.writeable  # since it is mapped, and not read
    for copy in (opened, pickle.loads(pickle.dumps(opened))):
        assert copy.translate(sources, 4) == decoder.translate(sources, 4)


def test_the_shared_ngrams_by_hand(decoder):
    first, second = "Zzz Yyy Zzz", "Zzz Xxx"
    (features,) = from_table(decoder, [(ENGLISH[0], [first, second])])
    # On average the beam has Zzz 1.5 times, Yyy 0.5 times, the first bigram once and each other one 0.5 times.
    assert (features[first]["beam_words"], features[first]["beam_bigrams"], features[first]["table_words"]) == (
        2,
        2.5,
        0,
    )


def test_only_rare_words_get_hints_and_numbers_and_stand_ins_stay():
    lexicon = Lexicon.of(word_for_word(ROWS + ROWS[1:] * 10))
    assert (
        lexicon.substituted("the house, the garden (gardens) X1 12 Zürich")
        == "the house, the Garten (Garten) X1 12 Zürich"
    )


def test_in_training_a_hint_mostly_comes_from_the_other_sentences():
    lexicon, rng = Lexicon.of(word_for_word([("small", "kleine"), ("small", "kleinen")])), random.Random(0)
    hints = [lexicon.substituted_in_training("small", "kleinen Dank", rng) for _ in range(1000)]
    assert hints.count("kleine") == pytest.approx(700, abs=50) and set(hints) == {"kleine", "kleinen"}


def test_a_lexicon_holds_no_sentence_and_no_order():
    corpus = AlignedCorpus([(["Morning"], ["Guten", " Morgen", "!"])], [[(0, 0), (0, 1)]])
    assert Lexicon.of(corpus).translations == {}
    words = list(Lexicon.of(word_for_word(ROWS)).translations)
    assert words == sorted(words)


def test_forms_and_parts():
    forms = Forms({"Schule": 3, "Schulen": 9, "schuldigen": 1, "Garten": 2})
    assert forms.of("schules") == ["Schule", "Schulen"] and forms.parts("Schulgarten") == ("Schule", "Garten")


def test_a_chain_has_rare_words_often_and_the_same_names_on_both_sides():
    bank, rng = PhraseBank(*word_for_word(ROWS + ROWS[1:] * 30)), random.Random(0)
    chains = [bank.chain(rng) for _ in range(500)]
    assert all(x.count("garden") <= y.count("Garten") + y.count("garden") for x, y in chains)
    assert sum("garden" in x for x, _ in chains) > 5 * 500 / 63
    assert all([w for w in x.split() if w.isdigit()] == [w for w in y.split() if w.isdigit()] for x, y in chains)


def test_a_rare_word_gets_the_form_that_the_monolingual_text_suggests():
    rows = [("the small garden", "der kleine Garten"), ("a garden", "ein Garten")]
    alone, with_text = (
        train_phrases(word_for_word(rows), [y for _, y in rows] + text)
        for text in ([], ["ein kleiner Garten", "ein kleiner Mann", "der kleine Mann"] * 3)
    )
    assert alone.translate(["a small garden"])[0][0].text == "ein kleine Garten"
    assert "ein kleiner Garten" in [one.text for one in with_text.translate(["a small garden"], 2)[0]]


def test_endings_that_go_together_have_an_affinity():
    endings = Endings.of([("dogs", "Hunde"), ("bags", "Bande")] * 3 + [("cat", "Katz")] * 5)
    assert endings.affinity("pigs", "Pferde") == pytest.approx(math.log(7 / (6 * 6 / 12 + 1)))
    assert endings.affinity("pigs", "Platz") < 0 == endings.affinity("ox", "Ochs")
