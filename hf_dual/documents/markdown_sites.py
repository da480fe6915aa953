"""What Hugo, Jekyll, MkDocs and MDX add to Markdown.

Each such piece hides behind a stand-in that CommonMark's parser takes for harmless text, and is put back at the end.
The stand-ins keep the lines where they are, so that messages can name them.
"""

import re
from collections import Counter
from collections.abc import Iterable
from urllib.parse import unquote

_OWN = "\ufdd2"  # a noncharacter
BREAK = rf"\{{%{_OWN}\d+-?%\}}"  # a stand-in that no sentence goes on across. Any other stands where a word would
_STAND_IN = re.compile(rf"(?:- +)?\{{%{_OWN}(\d+)-%\}}|\{{[{{%]{_OWN}(\d+)[%}}]\}}")

# No search goes past the next opening, so a page of unclosed ones takes linear time.
_IN_TAG = r"(?:(?!\n\s*\n|```|\{%|\{\{<)[\s\S]){0,2000}?"
_CODE_BLOCK = re.compile(
    r"(?m)^[ \t>]*(?:\{%-?\s*(highlight|comment|capture|raw)\b(?:(?!\{%-?\s*\1\b)[\s\S])*?\{%-?\s*end\1\s*-?%\}"
    r"|\{\{<\s*(highlight|code|mermaid|math|katex|rawhtml)\b(?:(?!\{\{<\s*\2\b)[\s\S])*?\{\{<\s*/\2\s*>\}\})"
)
_SCRIPT = re.compile(
    r"(?:\A|(?<=\n\n)|(?<=\n\r\n)|(?<=---\n)|(?<=---\r\n))"
    r"(?:import\s+(?:[\w$*{},\s]{1,500}?\sfrom\s+)?['\"]|export\s+(?:const|let|var|default|function|async|class|[{*]))"
    r"[^\n]*(?:\n[^\n]*\S[^\n]*)*"
)
_BRACED = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\}"
_TEMPLATE = re.compile(
    rf"(?P<logic>\{{%(?!{_OWN}){_IN_TAG}%\}})|\{{\{{(?P<kind>[<%])\s*/?(?P<name>[\w./-]*){_IN_TAG}[>%]\}}\}}"
    rf"|\{{\{{(?!{_OWN})[^{{}}\n`]{{1,500}}\}}\}}"
    rf"""|(?P<jsx><[A-Za-z][\w.]*(?:\s+[\w-]+(?:="[^"]*"|='[^']*')?)*\s+[\w-]+={_BRACED}"""
    rf"""(?:\s+[\w-]+(?:="[^"]*"|='[^']*'|={_BRACED})?)*\s*/?>)"""
)
# These two hold indented prose, as an item of a list does, so they become one.
_ADMONITION = re.compile(r'(?m)^( *)((?:!!!|\?\?\?\+?|===\+?) +[\w -]*?)(?:(")(.*)("))?([ \t]*)(?=\r?$)')
_DEFINITION = re.compile(r"(?m)^(?<=\n)( {0,3})(:( {1,3}))(?=\S)")
_FRAGMENT = re.compile(r"""(\]\(|^ {0,3}\[[^\[\]\n]+\]:[ \t]*|href=["'])#([^\s()"'<>]+)""", re.MULTILINE)
_OTHER_PAGE = re.compile(r"""[^\s(#"']#([\w%-]+)(?=[\s)"'>]|$)""")


class Hidden:
    """A page's `text` with its stand-ins."""

    def __init__(self, text: str) -> None:
        self.pieces, self.text = list[str](), text
        if _OWN in text:
            return
        for pattern in (_CODE_BLOCK, _SCRIPT):
            text = pattern.sub(lambda found: self._lines(found[0], is_break=True), text)
        closed = set(re.findall(r"\{\{[<%]\s*/([\w./-]+)", text))

        def template(found: re.Match[str]) -> str:
            before, after = text[max(0, found.start() - 80) : found.start()], text[found.end() : found.end() + 80]
            is_alone = not (before.rpartition("\n")[2].strip(" \t>") or after.partition("\n")[0].strip())
            is_value = before.endswith(("](", "]: ")) or (found["logic"] or "").strip("{%- ").startswith(
                ("link", "post_url")
            )
            is_part = found["logic"] or found["name"] in closed or (found["jsx"] and not found[0].endswith("/>"))
            return self._lines(found[0], is_break=bool(is_alone or is_part or "\n" in found[0]) and not is_value)

        text = _ADMONITION.sub(self._admonition, _TEMPLATE.sub(template, text))
        self.text = _DEFINITION.sub(lambda found: f"{found[1]}-{found[3]}{self._marker(found[2])}", text)

    def shown(self, text: str) -> str:
        """With the page's own pieces again."""
        return (
            _STAND_IN.sub(lambda found: self.shown(self.pieces[int(found[1] or found[2])]), text)
            if self.pieces
            else text
        )

    def _lines(self, piece: str, is_break: bool) -> str:
        return re.sub(r"[^\s>][^\r\n]*", lambda line: self._stand_in(line[0], is_break), piece)

    def _stand_in(self, piece: str, is_break: bool) -> str:
        self.pieces.append(piece)
        return f"{{%{_OWN}{len(self.pieces) - 1}%}}" if is_break else f"{{{{{_OWN}{len(self.pieces) - 1}}}}}"

    def _marker(self, piece: str) -> str:
        self.pieces.append(piece)
        return f"{{%{_OWN}{len(self.pieces) - 1}-%}}"

    def _admonition(self, found: re.Match[str]) -> str:
        indent, start, opening, title, closing, rest = (part or "" for part in found.groups())
        return f"{indent}-   {self._marker(start + opening)}{title}{self._stand_in(closing + rest, True)}"


def slugs(headings: Iterable[str]) -> list[str]:
    """The names by which links find them, as GitHub makes them, and Hugo, Jekyll and Docusaurus too."""
    found, counts = [], Counter[str]()
    for heading in headings:
        slug = re.sub(r"[^\w\s-]", "", heading.strip().lower()).replace(" ", "-")
        found.append(f"{slug}-{counts[slug]}" if counts[slug] else slug)
        counts[slug] += 1
    return found


def with_fragments(text: str, renamed: dict[str, str]) -> str:
    """With its links to its own headings following their new names."""
    return _FRAGMENT.sub(lambda found: f"{found[1]}#{renamed.get(unquote(found[2]), found[2])}", text)


def linked_fragments(text: str) -> set[str]:
    """The names of other pages' headings that it links to."""
    return set(map(unquote, _OTHER_PAGE.findall(text)))
