"""The page of `hf-dual check`: one file, with the worst lines first and their doubtful words marked."""

import heapq
from typing import TextIO

import jinja2

from hf_dual.check.checker import Finding

MOST_LINES = 2000  # so that neither the memory nor the page grows with the corpus

_PAGE = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string("""\
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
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
  mark { border-radius: .2em; color: #000; }
  mark.omitted { background: #ffe08a; }
  mark.unsupported { background: #ffb8b8; text-decoration: underline wavy #a00; }
</style>
<h1>Check of {{ name }}</h1>
<p>{{ "{:,}".format(flagged) }} of {{ "{:,}".format(total) }} lines are flagged.
{{ "These are the worst {:,}.".format(rows | length) if total > rows | length else "The worst come first." }}
The source's words that the translation does not account for are <mark class="omitted">omitted</mark>, and the
translation's words that the source does not are <mark class="unsupported">unsupported</mark>.
The scores are a model's estimates, from 0 to 1, and higher is worse.</p>
<table>
<tr><th class="number">Row</th><th>Source ({{ languages[0] }})</th><th>Translation ({{ languages[1] }})</th>
<th class="number">Hallucination</th><th class="number">Omission</th><th>Flags</th></tr>
{% for number, finding in rows %}
<tr><td class="number">{{ number }}</td>
{% for side, kind in ((finding.source, "omitted"), (finding.translation, "unsupported")) %}
<td class="text" dir="auto" lang="{{ languages[loop.index0] }}">
{%- for text, is_marked in side %}
{% if is_marked %}{{ " " if text[0].isspace() }}<mark class="{{ kind }}">{{ text.lstrip() }}</mark>
{%- else %}{{ text }}{% endif %}
{% endfor %}
</td>
{% endfor %}
{% for score in (finding.hallucination_score, finding.omission_score) %}
<td class="number">{{ "–" if score is none else "%.2f" | format(score) }}</td>
{% endfor %}
<td>{{ finding.flags | join(", ") }}</td></tr>
{% endfor %}
</table>
</html>
""")


class CheckPage:
    def __init__(self, name: str, languages: tuple[str, str]) -> None:
        self.name, self.languages, self.total, self.flagged = name, languages, 0, 0
        self._worst: list[tuple[bool, float, int, Finding]] = []

    def add(self, finding: Finding) -> None:
        self.total, self.flagged = self.total + 1, self.flagged + bool(finding.flags)
        score = max(finding.hallucination_score or 0, finding.omission_score or 0)
        push = heapq.heappush if len(self._worst) < MOST_LINES else heapq.heappushpop
        push(self._worst, (bool(finding.flags), score, -self.total, finding))

    def write(self, file: TextIO) -> None:
        rows = [(-number, finding) for *_, number, finding in sorted(self._worst, reverse=True)]
        file.writelines(_PAGE.generate(**vars(self), rows=rows))
