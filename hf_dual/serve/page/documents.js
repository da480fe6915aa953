// Translating a document that is chosen or dropped.

import { upload } from "./server.js";
import { $, element, showError } from "./view.js";

export function offerDocuments(settings, languages) {
  async function translate(file) {
    showError(null);
    $("document").replaceChildren("Translating ", element("bdi", {}, file.name), " …");
    $("document").hidden = false;
    try {
      if (file.size > settings.fileLimit) throw new Error(`${file.name} has more than ${settings.fileLimit / 2 ** 20} MB.`);
      const { source, target } = languages();
      const { translatedFileUrl, doubts } = await upload({ source, target, file });
      const href = `download_file/${translatedFileUrl.split("/").pop()}`;
      const link = element("a", { href, download: "" }, "Download the translation of ", element("bdi", {}, file.name));
      const unit = file.name.toLowerCase().endsWith(".docx") ? "paragraph" : "line";
      const notes = doubts.map(one => element("li", {}, `Check ${unit} ${one.place}: ${one.doubts.join("; ")}.`));
      $("document").replaceChildren(link, ...(notes.length ? [element("ul", {}, ...notes)] : []));
      link.focus();
    } catch (error) {
      $("document").hidden = true;
      showError(error);
    }
  }

  $("file").accept = settings.supportedFilesFormat.join(",");
  $("choose").onclick = () => $("file").click();
  $("file").onchange = () => {
    translate($("file").files[0]);
    $("file").value = "";
  };
  for (const kind of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(kind, event => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", kind === "dragover");
      if (kind !== "drop") return;
      const { files } = event.dataTransfer;
      if (files.length === 1) translate(files[0]);
      else showError(new Error("Drop one document at a time."));
    });
  }
}
