"""The direction of writing in DOCX, which each paragraph and each run states for itself."""

import re

from hf_dual.data.formats.tree import Element
from hf_dual.documents.job import Splice

# The properties that the schema has after the direction.
_AFTER_BIDI = (
    "adjustRightInd|snapToGrid|spacing|ind|contextualSpacing|mirrorIndents|suppressOverlap|jc|textDirection|textAlignment"
    "|textboxTightWrap|outlineLvl|divId|cnfStyle|rPr|sectPr|pPrChange"
)
_AFTER_RTL = "cs|em|lang|eastAsianLayout|specVanish|oMath|rPrChange"


def paragraph_properties(splice: Splice, paragraph: Element, is_right_to_left: bool) -> str:
    own = paragraph.child("pPr")
    xml = splice.original[own.start : own.end] if own else ""
    return _with_flag(xml, paragraph.prefix, "pPr", "bidi", _AFTER_BIDI, is_right_to_left)


def run_properties(xml: str, w: str, is_right_to_left: bool) -> str:
    """Text from right to left has its own properties for bold, italics and size."""
    for name in ("b", "i", "sz") if is_right_to_left else ():
        if f"<{w}{name}Cs" not in xml:
            xml = re.sub(rf"<{w}{name}\b([^<>]*)/>", rf"\g<0><{w}{name}Cs\1/>", xml, count=1)
    return _with_flag(xml, w, "rPr", "rtl", _AFTER_RTL, is_right_to_left)


def _with_flag(xml: str, w: str, parent: str, flag: str, later: str, is_on: bool) -> str:
    """A flag that is off is written too, since a style may have turned it on."""
    xml = xml if xml.endswith(f"</{w}{parent}>") else f"<{w}{parent}></{w}{parent}>"
    place = re.search(rf"<{w}{flag}\b[^<>]*/>|(?=<{w}(?:{later})\b|</{w}{parent}>$)", xml)
    assert place
    return xml[: place.start()] + (f"<{w}{flag}/>" if is_on else f'<{w}{flag} {w}val="0"/>') + xml[place.end() :]
