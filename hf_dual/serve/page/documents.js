// Translating the documents that are chosen or dropped. Each has a card of its own.

import { persistently, request, upload } from "./server.js";
import { keep, kept } from "./storage.js";
import { $, button, doubtNote, element } from "./view.js";

const SURE = 90; // of a detected language, from 0 to 100
const MOST_NOTES = 200;
const cards = new Set();
let queue = Promise.resolve(); // one at a time, so that the server has room for others

class Card {
  constructor(name) {
    this.name = name;
    this.stop = new AbortController();
    this.status = element("p", {});
    this.notes = element("div", {});
    const close = button("×", () => this.close(), { ariaLabel: `Close ${name}` });
    const heading = element("div", { className: "heading" }, element("bdi", {}, name), close);
    this.node = element("section", { className: "card document" }, heading, this.status, this.notes);
    $("documents").append(this.node);
    cards.add(this);
  }

  say(...nodes) {
    this.status.className = "";
    this.status.replaceChildren(...nodes);
    if (!$("documents").matches(":focus-within")) $("documents").scrollTop = this.node.offsetTop;
  }

  fail(error, ...nodes) {
    this.say(error.message, " ", ...nodes);
    this.status.className = "wrong";
  }

  close() {
    this.stop.abort();
    this.node.remove();
    cards.delete(this);
    remember();
  }

  show(result) {
    this.result = result;
    const link = element("a", { href: result.href, onclick: event => this.download(event) }, "Download the translation");
    this.say(result.isChanged ? link : "Nothing in this file was translated.");
    const unit = this.name.toLowerCase().endsWith(".docx") ? "Paragraph" : "Line";
    const items = result.doubts.map(one => {
      const note = doubtNote(`${unit} ${one.place}, `, one.source, one.doubts);
      note.append(" It became ", element("q", { dir: "auto" }, one.translation));
      return note;
    });
    const summary = element("summary", {}, `${result.count} ${result.count === 1 ? "passage" : "passages"} to check`);
    const list = element("details", { open: items.length <= 3 }, summary, element("ul", { className: "doubts" }, ...items));
    this.notes.replaceChildren(...result.notes.map(note => element("p", {}, note)), ...(items.length ? [list] : []));
    remember();
  }

  // A plain link would fail without a word once the server has let the file go.
  async download(event) {
    event.preventDefault();
    try {
      const response = await request(this.result.href);
      const download = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
      const href = URL.createObjectURL(await response.blob());
      element("a", { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      const again = this.again ? button("Translate it again", this.again) : "Choose the file again.";
      if (error.status === 404) this.fail(new Error("The server no longer has this translation."), again);
      else this.fail(new Error("The server does not answer."), button("Try again", own => this.download(own)));
    }
  }
}

function remember() {
  keep("documents", [...cards].map(({ name, result }) => ({ name, result })), true);
}

export function offerDocuments(settings, language, direction) {
  async function translate(card, file, fields) {
    card.again = () => enqueue(card, file, fields);
    card.say("Translating…");
    const sending = () => upload({ ...fields, file, check: true }, card.stop.signal);
    const reply = await persistently(sending, error => card.fail(error), card.stop.signal);
    const found = reply.detectedLanguage;
    const isTurned = found?.language === fields.target && found.confidence >= SURE;
    const turned = { source: fields.target, target: language(fields.source)?.code ?? language(fields.target).targets[0] };
    if (isTurned && fields.source === "auto") return translate(card, file, turned);
    const href = `download_file/${reply.translatedFileUrl.split("/").pop()}`;
    card.show({ ...reply, href, count: reply.doubts.length, doubts: reply.doubts.slice(0, MOST_NOTES) });
    if (isTurned) {
      const offer = button(`Translate it into ${language(turned.target).name}`, () => enqueue(card, file, turned));
      card.notes.prepend(element("p", {}, `It seems to be in ${language(fields.target).name} already. `, offer));
    }
  }

  function enqueue(card, file, fields) {
    card.say("Waiting…");
    card.notes.replaceChildren();
    queue = queue.then(() => translate(card, file, fields)).catch(error =>
      card.fail(error, button("Try again", () => enqueue(card, file, fields))));
  }

  function obstacle(file, isFolder) {
    if (isFolder) return "This is a folder. Drop the files that it holds.";
    const formats = settings.supportedFilesFormat;
    if (!formats.some(ending => file.name.toLowerCase().endsWith(ending))) {
      return `Its format is not supported. Save it as one of ${formats.join(", ")}.`;
    }
    return file.size > settings.fileLimit ? `It has more than ${settings.fileLimit / 2 ** 20} MB.` : "";
  }

  function take(file, isFolder = false) {
    const card = new Card(file.name);
    const message = obstacle(file, isFolder);
    if (message) card.fail(new Error(message));
    else enqueue(card, file, direction());
    remember();
  }

  for (const { name, result } of kept("documents", true) ?? []) {
    const card = new Card(name);
    if (result) card.show(result);
    else card.fail(new Error("This file had no translation when the page was reloaded. Choose it again."));
  }
  $("file").accept = settings.supportedFilesFormat.join(",");
  $("choose").onclick = () => $("file").click();
  $("file").onchange = () => {
    for (const file of $("file").files) take(file);
    $("file").value = "";
  };
  for (const kind of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(kind, event => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", kind === "dragover");
      for (const item of kind === "drop" ? event.dataTransfer.items : []) {
        if (item.kind === "file") take(item.getAsFile(), item.webkitGetAsEntry()?.isDirectory);
      }
    });
  }
}
