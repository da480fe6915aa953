// The two panes: what happens when somebody types, chooses a language, or edits the translation.

import { offerDocuments } from "./documents.js";
import { call, persistently, post } from "./server.js";
import { keep, kept } from "./storage.js";
import { $, button, showChoices, showError, showHistory, showOffer, showSource, showTranslation, spanOf } from "./view.js";
import { textOf, Work } from "./work.js";

const ALTERNATIVES = 3;
const CHECKED_AT_ONCE = 50;
const MOST_EARLIER = 20;
const SURE = 90; // of a detected language, from 0 to 100

const stored = kept("work") ?? {};
const works = new Map(Object.entries(stored.works ?? {}).map(([target, one]) => [target, new Work(one)]));
let earlier = stored.earlier ?? []; // texts that a swap has replaced, each with its languages
let beforeSwap = stored.beforeSwap; // the last of them, for as long as nothing has been typed since

let settings, languages, selected, detected, checkTimer, frame;
let requests = new AbortController(); // of the present text
let translated = Promise.resolve(false); // whether the present text has its translation, once that is known
let swapping = Promise.resolve();

const language = code => languages.find(one => one.code === code);
const source = () => ($("source").value === "auto" ? detected : $("source").value);
const present = () => ({ text: $("input").value, from: $("source").value, to: $("target").value });

function work() {
  if (!works.has($("target").value)) works.set($("target").value, new Work());
  return works.get($("target").value);
}

function remember() {
  keep("work", { ...present(), works: Object.fromEntries(works), earlier, beforeSwap });
}

function setLanguages(from, to) {
  $("source").value = language(from) ? from : "auto";
  const targets = language(from)?.targets ?? languages.map(one => one.code);
  $("target").replaceChildren(...targets.map(code => new Option(language(code).name, code)));
  $("target").value = targets.includes(to) ? to : targets[0];
}

function show() {
  const from = language(source());
  for (const [ids, own] of [[["input", "marked", "back"], from], [["output", "choices"], language($("target").value)]]) {
    for (const id of ids) Object.assign($(id), { dir: own?.direction ?? "auto", lang: own?.code ?? "" });
  }
  $("source").options[0].text = detected ? `${language(detected).name} (detected)` : "Detect the language";
  $("swap").disabled = !from && !beforeSwap;
  if (!work().parts.includes(selected)) selected = undefined;
  showSource(work().sentences, selected);
  showTranslation(work().parts, selected);
  showChoices(selected, choose, settings.suggestions);
  $("history").hidden = !earlier.length && ![...works.values()].some(one => one.setAside.length);
  remember();
}

function setStatus(status) {
  $("output").ariaBusy = String(status === "Translating…");
  $("status").textContent = status;
}

async function ask(path, fields, signal) {
  let hasWaited = false;
  const reply = await persistently(() => post(path, fields, signal), error => showError((hasWaited = error)), signal);
  if (hasWaited) showError(null);
  return reply;
}

async function check() {
  const { signal } = requests;
  const waiting = work().sentences.filter(one => !one.finding && textOf(one).trim());
  try {
    while (waiting.length) {
      const some = waiting.splice(0, CHECKED_AT_ONCE);
      const fields = { q: some.map(one => one.source), translations: some.map(textOf) };
      const findings = await ask("check", { ...fields, source: source(), target: $("target").value }, signal);
      some.forEach((one, index) => textOf(one) === fields.translations[index] && (one.finding = findings[index]));
      show();
    }
  } catch (error) {
    showError(error);
  }
}

async function offerToTurn({ text, from, to }, signal) {
  const [found] = await post("detect", { q: text }, signal).catch(() => []); // not every server can tell
  if (signal.aborted || found?.language !== to || found.confidence < SURE || text.trim().split(/\s+/).length < 2) return;
  const turn = () => restore({ text: $("input").value, from: to, to: from });
  showOffer(`This seems to be ${language(to).name}. `, button(`Translate it into ${language(from).name}`, turn));
}

async function translate(signal) {
  const asked = present();
  const fields = { q: asked.text, source: asked.from, target: asked.to, alternatives: ALTERNATIVES };
  let reply = { parts: [] };
  try {
    if (asked.text.trim()) reply = await ask("sentences", fields, signal);
    signal.throwIfAborted();
    showError(null);
  } catch (error) {
    if (signal.aborted) return false;
    showError(error);
    work().parts = []; // they are of another text. Its sentences stay, for their edits
    setStatus("");
    show();
    return false;
  }
  detected = reply.detectedLanguage?.language;
  if (detected === asked.to) {
    setLanguages("auto", language(detected).targets[0]);
    return translate(signal);
  }
  work().renew(reply.parts);
  if (work().sentences.length === 1) [selected] = work().sentences;
  setStatus("");
  show();
  check();
  if (asked.from !== "auto" && work().sentences.length) offerToTurn(asked, signal);
  return true;
}

function changed(delay = 0) {
  requests.abort();
  const { signal } = (requests = new AbortController());
  translated = new Promise(resolve => setTimeout(resolve, delay)).then(() => !signal.aborted && translate(signal));
  setStatus("Translating…");
  showOffer();
  $("copy").disabled = !$("input").value.trim();
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => { // once for many keys
    const [count, limit] = [[...$("input").value].length, settings.charLimit].map(one => one.toLocaleString("en"));
    $("count").textContent = `${count} / ${limit}`;
    showSource(work().sentences, selected);
    remember();
  });
}

// Whether the text has a translation, once no more is under way.
async function settled() {
  for (let waited; waited !== translated; ) await (waited = translated);
  return translated;
}

function setOwn(sentence, own, isTyped) {
  Object.assign(sentence, { own, isTyped, finding: undefined });
  beforeSwap = undefined;
  clearTimeout(checkTimer);
  checkTimer = setTimeout(check, isTyped ? 2 * settings.frontendTimeout : 0);
  show();
}

function choose(sentence, text) {
  const isTyped = !sentence.translations.includes(text);
  if (sentence.isTyped && text !== sentence.own) sentence.former = sentence.own;
  setOwn(sentence, text === sentence.translations[0] ? undefined : text, isTyped);
}

async function save(sentence) {
  const s = textOf(sentence);
  try {
    await post("suggest", { q: sentence.source, s, source: source(), target: $("target").value });
    sentence.saved = s;
    showError(null);
    spanOf(sentence).focus({ preventScroll: true });
    show();
  } catch (error) {
    showError(new Error(`The correction was not saved. ${error.mayPass ? "Try again soon." : error.message}`));
  }
}

// The present text goes to the earlier ones, unless it is only the translation that a swap has put there.
function restore(next, isSwap = false) {
  const now = present();
  const isWorthKeeping = now.text.trim() && now.text !== next.text && !beforeSwap;
  earlier = earlier.filter(one => one.text !== next.text && one.text !== now.text);
  earlier = [...(isWorthKeeping ? [now] : []), ...earlier].slice(0, MOST_EARLIER);
  beforeSwap = isSwap ? now : undefined;
  $("input").value = next.text;
  setLanguages(next.from, next.to);
  [work().parts, detected] = [[], undefined];
  showHistory(earlier, restore);
  show();
  changed();
}

function swap() {
  swapping = swapping.then(async () => {
    if (beforeSwap) return restore(beforeSwap);
    if ((await settled()) && source()) restore({ text: work().text, from: $("target").value, to: source() }, true);
  });
}

async function copy() {
  if (!(await settled())) return;
  try {
    await navigator.clipboard.writeText(work().text); // which only a page on localhost or HTTPS has
    setStatus("Copied.");
  } catch {
    getSelection().selectAllChildren($("output"));
    setStatus("Press Ctrl+C to copy the selection.");
  }
}

function select(sentence) {
  selected = sentence;
  show();
}

function listenToSource() {
  $("input").oninput = () => {
    beforeSwap = undefined;
    changed(settings.frontendTimeout);
  };
  $("input").onfocus = () => work().sentences.length > 1 && select(undefined);
  $("key").oninput = () => {
    keep("key", $("key").value, true);
    changed(settings.frontendTimeout);
  };
  $("source").onchange = $("target").onchange = () => {
    setLanguages($("source").value, $("target").value);
    [beforeSwap, work().parts] = [undefined, []];
    changed();
  };
  $("swap").onclick = swap;
  $("forget").onclick = () => {
    for (const [target, one] of works) one === work() ? (one.setAside = []) : works.delete(target);
    [earlier, beforeSwap] = [[], undefined];
    showHistory(earlier, restore);
    show();
  };
  document.onkeydown = event => {
    const isUndo = (event.ctrlKey || event.metaKey) && !event.shiftKey && event.key === "z" && beforeSwap;
    if (isUndo || (event.altKey && !event.ctrlKey && event.key === "s")) {
      event.preventDefault();
      swap();
    }
  };
}

function listenToTranslation() {
  $("output").addEventListener("focusin", ({ target }) => select(target.sentence));
  $("output").addEventListener("focusout", () => setTimeout(show));
  $("output").onclick = ({ target }) => {
    const span = target.closest(".sentence");
    if (span && span.getBoundingClientRect().bottom > $("dock").getBoundingClientRect().top) {
      span.scrollIntoView({ block: "nearest" });
    }
  };
  $("output").oninput = ({ target }) => setOwn(target.sentence, target.textContent, true);
  $("output").onkeydown = event => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (!(event.ctrlKey || event.metaKey)) $("choices").querySelector("[aria-pressed=true]")?.focus();
    else if (!$("save").hidden) save(selected);
  };
  $("choices").onkeydown = event => {
    const next = { ArrowDown: event.target.nextSibling, ArrowUp: event.target.previousSibling, Escape: spanOf(selected) };
    if (event.key in next) {
      event.preventDefault();
      next[event.key]?.focus();
    }
  };
  $("save").onclick = () => save(selected);
  $("close").onclick = () => select(undefined);
  $("copy").onclick = copy;
}

$("input").value ||= stored.text ?? "";
$("key").value = kept("key", true) ?? "";
try {
  const asking = () => Promise.all([call("frontend/settings"), call("languages")]);
  [settings, languages] = await persistently(asking, showError);
  $("key-field").hidden = !settings.keyRequired;
  $("source").replaceChildren(new Option("", "auto"), ...languages.map(one => new Option(one.name, one.code)));
  const isOurs = stored.from === "auto" || language(stored.from);
  setLanguages(isOurs ? stored.from : settings.language.source.code, stored.to ?? settings.language.target.code);
  offerDocuments(settings, language, () => ({ source: $("source").value, target: $("target").value }));
  addEventListener("pagehide", remember);
  listenToSource();
  listenToTranslation();
  showHistory(earlier, restore);
  changed();
} catch (error) {
  showError(error);
}
