"""The rules of the text layer that a run measures, and turns off for a direction where they do harm.

Protected spans and markup are no such rules: they are kept whatever it costs. A rule that is off still raises doubts.
"""

from enum import StrEnum


class Rule(StrEnum):
    SENTENCES = "sentences"  # a line of ordinary length is translated sentence by sentence
    QUOTATIONS = "quotations"  # the marks around whole sentences are set as the target language has them
    CAPITALS = "capitals"  # words in capitals are read in their usual case
    CHARACTERS = "characters"  # rare marks are read as plainer ones, and words with unknown letters are carried over
    LANGUAGE = "language"  # a sentence that is in the target language already is kept
    NUMBERS = "numbers"  # a candidate that keeps the numbers wins, and if none does they get placeholders
    REPETITION = "repetition"  # likewise for one that does not repeat itself, and then repetition is blocked
    LENGTH = "length"  # a candidate that is far too short loses
