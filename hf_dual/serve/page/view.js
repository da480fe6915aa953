// Showing a translation. Text only ever enters the page as text nodes, and nothing here takes the focus away.

import { isSentence, textOf } from "./work.js";

const spans = new WeakMap(); // each sentence's place in the translation

export const $ = id => document.getElementById(id);
export const spanOf = sentence => spans.get(sentence);
export const button = (label, onclick, properties) => element("button", { onclick, ...properties }, label);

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

export function showOffer(...nodes) {
  $("offer").replaceChildren(...nodes);
  $("offer").hidden = !nodes.length;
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

export function showSource(sentences, selected) {
  const text = $("input").value;
  const nodes = [];
  let done = 0;
  for (const sentence of sentences) {
    const start = text.indexOf(sentence.source, done);
    if (start < 0) continue;
    const marked = withMarks(sentence.source, sentence.finding?.source, "omitted");
    const className = sentence === selected ? "sentence selected" : "sentence";
    nodes.push(text.slice(done, start), element("span", { className }, ...marked));
    done = start + sentence.source.length;
  }
  $("marked").replaceChildren(...nodes, text.slice(done), "\n");
}

// The sentence that is being edited is left alone, or its caret and its history of undo would be lost.
function sentenceSpan(sentence, selected) {
  if (!spans.has(sentence)) {
    const editing = { contentEditable: "plaintext-only", role: "textbox", ariaLabel: "Sentence of the translation" };
    spans.set(sentence, element("span", { className: "sentence", spellcheck: false, sentence, ...editing }));
  }
  const [span, text] = [spans.get(sentence), textOf(sentence)];
  const isStale = span.textContent !== text || (span.finding !== sentence.finding && span !== document.activeElement);
  if (isStale) {
    span.replaceChildren(...withMarks(text, sentence.finding?.translation, "unsupported"));
    span.finding = sentence.finding;
  }
  span.classList.toggle("selected", sentence === selected);
  span.classList.toggle("own", sentence.own !== undefined);
  return span;
}

// An element that is moved loses its focus, so those that stay are not touched.
function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const doubtsOf = sentence => [...(sentence.own === undefined ? sentence.doubts : []), ...sentence.finding?.reasons ?? []];

export function doubtNote(place, source, doubts) {
  const quoted = source.length > 120 ? `${source.slice(0, 120)}…` : source;
  return element("li", {}, place, element("q", { dir: "auto" }, quoted), `: ${doubts.join("; ")}.`);
}

export function showTranslation(parts, selected) {
  arrange($("output"), parts.map(part => (isSentence(part) ? sentenceSpan(part, selected) : new Text(part))));
  const sentences = parts.filter(isSentence);
  $("back").textContent = parts.map(part => (isSentence(part) ? part.finding?.backTranslation ?? "…" : part)).join("");
  const doubted = sentences.filter(one => doubtsOf(one).length);
  $("doubts").replaceChildren(...doubted.map(one => doubtNote("", one.source, doubtsOf(one))));
  $("details").hidden = !sentences.length;
  document.body.classList.toggle("several", sentences.length > 1);
}

export function showChoices(sentence, choose, canSave) {
  $("sentence").hidden = !sentence;
  if (!sentence) return;
  const typed = [sentence.isTyped ? sentence.own : undefined, sentence.former].filter(text => text !== undefined);
  const buttons = new Map([...$("choices").children].map(one => [one.textContent, one]));
  arrange($("choices"), [...new Set([...sentence.translations, ...typed])].map(text =>
    Object.assign(buttons.get(text) ?? button(text), {
      ariaPressed: String(text === textOf(sentence)),
      className: sentence.translations.includes(text) ? "" : "own",
      onclick: () => choose(sentence, text),
    })));
  $("choices-title").textContent = sentence.fromMemory ? "From the translation memory" : "Alternatives";
  const doubts = document.body.classList.contains("several") ? doubtsOf(sentence) : [];
  $("reasons").replaceChildren(...doubts.map(doubt => element("li", {}, doubt)));
  const isSaved = sentence.saved === textOf(sentence);
  $("save").hidden = !canSave || !sentence.own?.trim() || isSaved;
  $("saved").textContent = isSaved ? "Saved." : "";
}

export function showHistory(texts, restore) {
  $("earlier").replaceChildren(...texts.map(one => button(one.text.slice(0, 200), () => restore(one), { dir: "auto" })));
}
