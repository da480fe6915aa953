// Showing a translation. Text only ever enters the page as text nodes.
//
// The parts of a translation are strings, which are copied, and sentences. A sentence has its `source`, its
// `translations`, the index of the `chosen` one, its `doubts` and, once it has been checked, a `finding`.

const FLAGS = {
  hallucination: "much of the translation seems to be made up",
  omission: "a part of the source seems to be missing",
  copy: "the text was not translated",
  untranslated: "a word was left untranslated",
  unknown: "the pair has never seen some of these words",
  loop: "the translation repeats itself",
  numbers: "the numbers differ",
  placeholders: "the placeholders differ",
  tags: "the tags differ",
  urls: "the addresses differ",
  terms: "a term of the glossary is missing",
  too_long: "the sentence is too long to be checked",
};

export const $ = id => document.getElementById(id);
export const isSentence = part => typeof part !== "string";
export const textOf = part => (isSentence(part) ? part.translations[part.chosen] : part);

export function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

export function showError(error) {
  if (error?.name === "AbortError") return;
  $("error").textContent = error?.message ?? "";
  $("error").hidden = !error;
}

// The server's words may be spelt otherwise than the text, so each is looked for, and passed over if it is not there.
function withMarks(text, words, className) {
  const nodes = [];
  let done = 0;
  let searched = 0;
  for (const [spaced, isMarked] of words ?? []) {
    const word = spaced.trim();
    const start = text.indexOf(word, searched);
    if (start < 0) continue;
    searched = start + word.length;
    if (isMarked) {
      nodes.push(text.slice(done, start), element("mark", { className }, word));
      done = searched;
    }
  }
  return [...nodes, text.slice(done)];
}

function sentenceSpan(sentence, nodes) {
  return element("span", { className: "sentence", sentence }, ...nodes);
}

export function showSource(parts) {
  const text = $("input").value;
  const nodes = [];
  let done = 0;
  for (const sentence of parts.filter(isSentence)) {
    const start = text.indexOf(sentence.source, done);
    if (start < 0) continue;
    const marked = withMarks(sentence.source, sentence.finding?.source, "omitted");
    nodes.push(text.slice(done, start), sentenceSpan(sentence, marked));
    done = start + sentence.source.length;
  }
  $("marked").replaceChildren(...nodes, text.slice(done), "\n");
}

export function showTranslation(parts) {
  const focused = document.activeElement?.sentence;
  $("output").replaceChildren(...parts.map(part => {
    if (!isSentence(part)) return part;
    const span = sentenceSpan(part, withMarks(textOf(part), part.finding?.translation, "unsupported"));
    return Object.assign(span, { tabIndex: 0, role: "button" });
  }));
  [...$("output").children].find(span => span.sentence === focused)?.focus();

  const sentences = parts.filter(isSentence);
  $("back").textContent = parts.map(part => (isSentence(part) ? part.finding?.backTranslation ?? "…" : part)).join("");
  $("doubts").replaceChildren(...sentences.flatMap((sentence, index) => {
    const flags = sentence.finding?.flags.map(flag => FLAGS[flag] ?? flag) ?? [];
    const place = sentences.length > 1 ? `Sentence ${index + 1}` : "Check this";
    return [...sentence.doubts, ...flags].map(doubt => element("li", {}, `${place}: ${doubt}.`));
  }));
  $("details").hidden = !sentences.length;
  $("hint").hidden = sentences.length < 2;
  $("copy").disabled = !parts.length;
  document.body.classList.toggle("several", sentences.length > 1);
}

export function showChoices(sentence, choose) {
  for (const span of document.querySelectorAll(".sentence")) span.classList.toggle("selected", span.sentence === sentence);
  const focused = [...$("choices").children].indexOf(document.activeElement);
  $("choices-title").textContent = sentence?.fromMemory ? "From the translation memory" : "Alternatives";
  $("choices").replaceChildren(...(sentence?.translations ?? []).map((text, index) =>
    element("button", { ariaPressed: String(index === sentence.chosen), onclick: () => choose(sentence, index) }, text)));
  $("choices").children[focused]?.focus();
}
