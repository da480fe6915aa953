"""Numbers compare by value, and no rule changes one."""

import pytest
from stand_ins import marked, writing

from hf_dual import DualModel
from hf_dual.data.conventions import Conventions
from hf_dual.phrases.lexicon import Lexicon
from hf_dual.text.doubts import Doubt
from hf_dual.text.numbers import Numbers
from hf_dual.text.translator import LineTranslator


@pytest.fixture(scope="module")
def pair(pair_folder):
    return DualModel.from_pretrained(pair_folder)


def into(pair, language):
    """The same models under another name, for a stand-in to write that language."""
    other = DualModel.from_models(
        *((one.model, one.tokenizer) for one in pair.directions), source_lang="en", target_lang=language
    )
    return LineTranslator.open(other, language)


@pytest.mark.parametrize(
    ("language", "english", "right", "wrong"),
    [
        ("zh", "2.4 million people", "240万人", "2.4万人"),
        ("zh", "2.4 million", "240万", "240"),
        ("zh", "5 million dollars", "500万美元", "5万美元"),
        ("zh", "five million dollars", "五百万美元", "五万美元"),
        ("zh", "2 to 3 million", "200万至300万", "2万至3万"),
        ("zh", "£1.2bn", "12亿英镑", "1.2亿英镑"),
        ("zh", "350 men on May 3", "5月3日三百五十名男子", "5月3日三百名男子"),
        ("zh", "in 2019", "二〇一九年", "二〇一八年"),
        ("de", "a billion people", "eine Milliarde Menschen", "eine Billion Menschen"),
        ("de", "half a million", "eine halbe Million", "zwei Milliarden"),
        ("zh-Hant", "30,000 people", "3萬人", "30萬人"),
        ("ja", "120 million", "1億2000万", "120万"),
        ("ko", "375,000 dollars at 19:30", "7시 30분에 37만 5,000달러", "7시 30분에 375만 달러"),
        ("hi", "2.5 million", "25 लाख", "2.5 लाख"),
        ("th", "3 billion in 2014", "3 พันล้าน ในปี 2557", "3 ล้าน ในปี 2557"),
        ("de", "2.4 billion", "2,4 Milliarden", "2,4 Billionen"),
        ("de", "2.4 million", "2.400.000", "2,4"),
        ("de", "2.4 million four years ago", "vor vier Jahren 2,4 Mio.", "vor vier Jahren 24 Mio."),
        ("de", "1,500 litres", "1.500 Liter", "1,500 Liter"),
        ("de", "1.500 litres", "1,5 Liter", "1.500 Liter"),
        ("ru", "with 5 million", "с 5 миллионами", "с 5 тысячами"),
        ("de", "10 miles", "16 km", "10 km"),
        ("de", "10 miles", "10 Meilen", "16 Meilen"),
        ("fr", "It is 50 °F", "Il fait 10 °C", "Il fait 50 °C"),
        ("de", "Three men", "Drei Männer", "Fünf Männer"),
        ("de", "Three men sit on a bench", "3 Männer sitzen auf einer Bank", "Ein Mann sitzt auf einer Bank"),
        ("de", "Two dogs", "Beide Hunde", "5 Hunde"),
        ("de", "twenty-one days", "einundzwanzig Tage", "zwölf Tage"),
        ("fr", "ninety days", "quatre-vingt-dix jours", "quatre-vingts jours"),
        ("ru", "two books", "две книги", "три книги"),
    ],
)
def test_numbers_compare_by_value_both_ways(language, english, right, wrong):
    there, back = Numbers(("en", language)), Numbers((language, "en"))
    assert [there.compare(english, text).is_wrong for text in (right, wrong)] == [False, True]
    assert [back.compare(text, english).is_wrong for text in (right, wrong)] == [False, True]


def test_a_lexicon_tells_the_number_words_that_cldr_lacks():
    lexicon = Lexicon({"třo": 4, "pjeć": 3}, {"třo": {"drei": 4}, "pjeć": {"fünf": 3}})
    numbers = Numbers(("de", "hsb"), lexicons=(None, lexicon))
    assert numbers.compare("Drei Männer", "Pjeć muži").is_wrong
    assert not any(numbers.compare("3 Männer", "Třo mužojo"))


def test_the_training_text_says_which_mark_is_the_decimal_one_and_which_digits_are_letters():
    mexican = Conventions.of(["Cuesta 2.5 o 3,000 pesos."] * 10)
    assert not Numbers(("en", "es"), (Conventions(), mexican)).compare("1,500", "1,500").is_wrong
    assert Numbers(("en", "es")).compare("1,500", "1,500").is_wrong
    lillooet = Numbers(("lil", "en"), (Conventions.of(["Ti7 ku sqaycw wa7."] * 10), Conventions()))
    assert not any(lillooet.compare("Ti7 wa7 12", "That is 12")) and lillooet.figures("Ti7 wa7 12") == [(8, 10)]


@pytest.mark.parametrize(
    ("language", "source", "written", "doubts"),
    [
        ("zh", "The city has 2.4 million people.", "该市有240万人。", set()),
        ("de", "He ran 10 miles.", "Er lief 16 km.", set()),
        ("de", "It is 1,250.50 at 3 pm.", "Es ist 1.250,5 um 15 Uhr.", set()),
        ("de", "Two dogs.", "2 Hunde.", set()),
        ("de", "It is minus five.", "-5 ist es.", set()),
        ("de", "It costs 10 dollars.", "Es kostet 9 Euro.", {Doubt.NUMBER}),
        ("de", "Number 4827 wins.", "Nummer 1112 siegt.", {Doubt.NUMBER}),
        ("de", "Three men sleep.", "Fünf Männer schlafen.", {Doubt.NUMBER}),
    ],
)
def test_a_number_that_the_model_writes_is_never_overwritten(pair, language, source, written, doubts):
    with writing(lambda text: written):
        assert [(one.text, one.doubts) for one in into(pair, language).translate([source])] == [(written, doubts)]


@pytest.mark.parametrize(
    ("language", "figure", "garbled", "expected"),
    [("zh", "2.4 million", "2.4万", "240万"), ("de", "2.4 billion", "2 Tausend", "2,4 Milliarden")],
)
def test_a_stand_in_comes_back_with_its_value_in_the_target_language(pair, language, figure, garbled, expected):
    with writing(lambda text: text.replace(figure, garbled).replace("Some", "Etwa")) as read:
        (result,) = into(pair, language).translate([f"Some {figure} people."])
    assert (result.text, result.doubts, read[-1]) == (f"Etwa {expected} people.", {Doubt.PLACED}, "Some X1 people.")


@pytest.mark.parametrize(
    ("to", "source", "expected"),
    [("de", "1,500", "1.500"), ("de", "1.500", "1,500"), ("de", "1.5", "1.5"), ("de-CH", "1.500", "1.500")],
)
def test_a_copied_figure_gets_the_marks_that_keep_its_value(pair, to, source, expected):
    with writing(marked):
        assert (
            LineTranslator.open(pair, to).translate([f"Take {source} litres."])[0].text == f"Takeö {expected} litresö."
        )
    translator = LineTranslator.open(pair, to, memory=[("The tank holds 20 litres.", "Der Tank fasst 20 Liter.")])
    assert translator.translate([f"The tank holds {source} litres."])[0].text == f"Der Tank fasst {expected} Liter."
