"""The page of `hf-dual check`: one file, with the worst lines first and their doubtful words marked."""

import heapq
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import TextIO

import jinja2

from hf_dual.check.checker import Finding
from hf_dual.check.reasons import reasons, severity

MOST_LINES = 2000  # so that neither the memory nor the page grows with the corpus

_SCRIPT = """
const body = document.querySelector("tbody"), heads = [...document.querySelectorAll("th")];
document.getElementById("flag").addEventListener("change", ({target}) => {
  for (const row of body.rows) row.hidden = target.value && !row.dataset.flags.split(" ").includes(target.value);
});
heads.forEach((head, column) => head.querySelector("button")?.addEventListener("click", () => {
  const rises = head.ariaSort ? head.ariaSort === "descending" : column === 0;
  const key = ({cells}) => "key" in cells[column].dataset ? +cells[column].dataset.key : cells[column].textContent;
  body.append(...[...body.rows].sort((a, b) => ((key(a) > key(b)) - (key(a) < key(b))) * (rises ? 1 : -1)));
  for (const other of heads) other.ariaSort = other !== head ? null : rises ? "ascending" : "descending";
}));
"""
_PAGE = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string("""\
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{{ script_digest }}'">
<title>Check of {{ name }}</title>
<style>
  :root { color-scheme: light dark; }
  body { font: 16px/1.5 system-ui, sans-serif; margin: 2rem auto; max-width: 78rem; padding: 0 1rem; }
  h1 { font-size: 1.4rem; overflow-wrap: anywhere; }
  table { border-collapse: collapse; width: 100%; }
  th { background: Canvas; position: sticky; text-align: start; top: 0; }
  th, td { border-bottom: 1px solid #8885; padding: .5rem .6rem; vertical-align: top; }
  .text { overflow-wrap: anywhere; width: 36%; }
  .number { font-variant-numeric: tabular-nums; text-align: end; }
  th button { all: unset; cursor: pointer; }
  th button:focus-visible { outline: 2px solid Highlight; }
  th[aria-sort=ascending] button::after { content: " ↑"; }
  th[aria-sort=descending] button::after { content: " ↓"; }
  select { font: inherit; }
  .why { width: 24%; }
  .why ul { margin: 0; padding-inline-start: 1rem; }
  @media (max-width: 48rem) {
    table, thead, tbody, td { display: block; }
    tr { display: flex; flex-wrap: wrap; }
    tbody tr { border-bottom: 1px solid #8885; padding: .5rem 0; }
    th, td { border: 0; padding: .15rem .4rem; }
    th:not(:has(button)) { display: none; }
    td.why { flex: 1; }
    td.text { width: 100%; }
  }
  mark { border-radius: .2em; color: #000; }
  mark.omitted { background: #ffe08a; }
  mark.unsupported { background: #ffb8b8; text-decoration: underline wavy #a00; }
</style>
<h1>Check of {{ name }}</h1>
<p>{{ "{:,}".format(flagged) }} of {{ "{:,}".format(total) }} lines are flagged.
{{ "These are the worst {:,}.".format(rows | length) if total > rows | length else "The worst come first." }}
The source's words that the translation does not account for are <mark class="omitted">omitted</mark>, and the
translation's words that the source does not are <mark class="unsupported">unsupported</mark>.
Each model has its own scale for its scores. This one flags a line whose hallucination score is above
{{ "%.3g" | format(bars.hallucination) }}, or whose omission score is above {{ "%.3g" | format(bars.omission) }}.</p>
<p><label>Show <select id="flag">
<option value="">all lines</option>
{% for flag, count in flags.most_common() %}
<option value="{{ flag }}">{{ flag }} ({{ "{:,}".format(count) }})</option>
{% endfor %}
</select></label></p>
<table>
<thead><tr><th class="number"><button>Line</button></th>
<th aria-sort="descending"><button>Why it is flagged</button></th>
<th>Source ({{ languages[0] }})</th><th>Translation ({{ languages[1] }})</th></tr></thead>
<tbody>
{% for number, finding, reasons in rows %}
<tr data-flags="{{ finding.flags | join(" ") }}"><td class="number" data-key="{{ number }}">{{ number }}</td>
<td class="why" data-key="{{ loop.revindex }}"><ul>
{% for flag, reason in reasons.items() %}
<li><b>{{ flag }}</b>: {{ reason }}</li>
{% endfor %}
</ul></td>
{% for side, kind in ((finding.source, "omitted"), (finding.translation, "unsupported")) %}
<td class="text" dir="auto" lang="{{ languages[loop.index0] }}">
{%- for text, is_marked in side %}
{% if is_marked %}{{ " " if text[0].isspace() }}<mark class="{{ kind }}">{{ text.lstrip() }}</mark>
{%- else %}{{ text }}{% endif %}
{% endfor %}
</td>
{% endfor %}
</tr>
{% endfor %}
</tbody>
</table>
<script>{{ script | safe }}</script>
</html>
""")


class CheckPage:
    """The checker may find its `thresholds` only in the first rows."""

    def __init__(self, name: str, languages: tuple[str, str], thresholds: Callable[[], Mapping[str, float]]) -> None:
        self.name, self.languages, self.thresholds, self.total, self.flagged = name, languages, thresholds, 0, 0
        self.flags = Counter[str]()
        self._worst: list[tuple[tuple[int, float], int, int, Finding]] = []

    def add(self, finding: Finding, line: int = 0) -> None:
        """Without the `line` of its file, a row is known by its number."""
        self.total, self.flagged = self.total + 1, self.flagged + bool(finding.flags)
        self.flags.update(finding.flags)
        push = heapq.heappush if len(self._worst) < MOST_LINES else heapq.heappushpop
        push(self._worst, (severity(finding, self.thresholds()), -self.total, line or self.total, finding))

    def write(self, file: TextIO) -> None:
        bars = self.thresholds()
        rows = [(line, finding, reasons(finding, bars)) for *_, line, finding in sorted(self._worst, reverse=True)]
        digest = b64encode(sha256(_SCRIPT.encode()).digest()).decode()  # so that no other script can run
        file.writelines(_PAGE.generate(**vars(self), rows=rows, bars=bars, script=_SCRIPT, script_digest=digest))
