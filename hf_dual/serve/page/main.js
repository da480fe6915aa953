// The two panes: what happens when somebody types, chooses a language or picks an alternative.

import { offerDocuments } from "./documents.js";
import { call, post } from "./server.js";
import { $, isSentence, showChoices, showError, showSource, showTranslation, textOf } from "./view.js";

const ALTERNATIVES = 3;

let settings, languages;
let parts = [];
let selected, detected, timer;
let requests = new AbortController(); // of the present text
const choices = new Map(); // the alternatives that the user has picked, so that they outlast further typing

const language = code => languages.find(one => one.code === code);
const source = () => ($("source").value === "auto" ? detected : $("source").value);
const choiceKey = sentence => `${$("target").value} ${sentence.source}`;

function setLanguages(from, to) {
  $("source").value = from;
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
  $("swap").disabled = !from;
  showSource(parts);
  showTranslation(parts);
  showChoices(selected, choose);
}

function setBusy(status) {
  $("output").ariaBusy = String(status === "Translating…");
  $("status").textContent = status;
}

async function check(sentences) {
  const translations = sentences.map(textOf);
  const fields = { q: sentences.map(one => one.source), translations, source: source(), target: $("target").value };
  setBusy("Checking…");
  const findings = await post("check", fields, requests.signal);
  sentences.forEach((sentence, index) => {
    if (textOf(sentence) === translations[index]) sentence.finding = findings[index];
  });
  setBusy("");
  show();
}

function fail(error) {
  if (error.name !== "AbortError") setBusy("");
  showError(error);
}

async function translate() {
  const fields = { q: $("input").value, source: $("source").value, target: $("target").value };
  let reply = { parts: [] };
  try {
    if (fields.q.trim()) reply = await post("sentences", { ...fields, alternatives: ALTERNATIVES }, requests.signal);
    showError(null);
  } catch (error) {
    if (error.name === "AbortError") return;
    showError(error); // and the former translation goes, since it is of another text
  }
  detected = reply.detectedLanguage?.language;
  if (detected === fields.target) {
    setLanguages("auto", language(detected).targets[0]);
    return translate();
  }
  parts = reply.parts;
  const sentences = parts.filter(isSentence);
  for (const one of sentences) one.chosen = Math.max(0, one.translations.indexOf(choices.get(choiceKey(one))));
  selected = sentences.find(one => one.source === selected?.source) ?? sentences[0];
  setBusy("");
  show();
  if (sentences.length) await check(sentences).catch(fail);
}

function changed(delay = 0) {
  requests.abort();
  requests = new AbortController();
  clearTimeout(timer);
  timer = setTimeout(translate, delay);
  setBusy("Translating…");
  showSource(parts);
  $("count").textContent = `${[...$("input").value].length.toLocaleString("en")} / ${settings.charLimit.toLocaleString("en")}`;
}

function choose(sentence, index) {
  Object.assign(sentence, { chosen: index, finding: null });
  choices.set(choiceKey(sentence), textOf(sentence));
  show();
  check([sentence]).catch(fail);
}

function swap() {
  if (!source()) return;
  const isCurrent = $("output").ariaBusy !== "true" && parts.length;
  if (isCurrent) $("input").value = parts.map(textOf).join("");
  setLanguages($("target").value, source());
  [parts, detected] = [[], undefined];
  show();
  changed();
}

function listen() {
  $("input").oninput = () => changed(settings.frontendTimeout);
  $("key").oninput = () => changed(settings.frontendTimeout);
  $("source").onchange = $("target").onchange = () => {
    setLanguages($("source").value, $("target").value);
    changed();
  };
  $("swap").onclick = swap;
  document.onkeydown = event => {
    if (event.altKey && !event.ctrlKey && event.key === "s") {
      event.preventDefault();
      swap();
    }
  };
  $("output").addEventListener("focusin", event => {
    selected = event.target.sentence;
    showChoices(selected, choose);
  });
  $("output").onkeydown = event => {
    if (event.key === "Enter" || event.key === " ") {
      event.preventDefault();
      $("choices").children[selected.chosen].focus();
    }
  };
  $("choices").onkeydown = event => {
    const next = { ArrowDown: event.target.nextSibling, ArrowUp: event.target.previousSibling };
    next.Escape = $("output").querySelector(".selected");
    if (event.key in next) {
      event.preventDefault();
      next[event.key]?.focus();
    }
  };
  $("copy").onclick = async () => {
    getSelection().selectAllChildren($("output"));
    // Only a page on localhost or HTTPS has the clipboard.
    const copying = navigator.clipboard?.writeText(parts.map(textOf).join("")) ?? Promise.reject();
    $("status").textContent = await copying.then(() => "Copied.", () => "Press Ctrl+C to copy the selection.");
  };
}

try {
  [settings, languages] = await Promise.all([call("frontend/settings"), call("languages")]);
  $("key-field").hidden = !settings.keyRequired;
  $("source").replaceChildren(new Option("", "auto"), ...languages.map(one => new Option(one.name, one.code)));
  setLanguages(settings.language.source.code, settings.language.target.code);
  offerDocuments(settings, () => ({ source: source() ?? "auto", target: $("target").value }));
  listen();
  changed();
} catch (error) {
  showError(error);
}
