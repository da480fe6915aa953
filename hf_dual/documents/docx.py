"""Word's DOCX files: the archive and its parts. Whatever holds no text is copied."""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Sequence
from io import BytesIO
from urllib.parse import unquote

from hf_dual.data.formats.tree import parse_tree
from hf_dual.data.languages import closeness, is_right_to_left
from hf_dual.data.whole import MAX_FILE, Source
from hf_dual.documents.docx_paragraph import add_paragraph
from hf_dual.documents.job import Job, Splice, quoted
from hf_dual.errors import InputError, first_line
from hf_dual.text.passages import Passage

MAX_MEMBERS, MAX_UNPACKED = 10_000, 2**30
_MAIN_ROOT = re.compile(r"<(?:[\w.-]+:)?document[\s>]")
_WITH_PROSE = ("header", "footer", "footnotes", "endnotes", "comments")  # as the main part's relationships name them
_LANGUAGE = re.compile(r'(<w:lang\b[^<>]*?\bw:val=")([^"]*)')


def translate(data: bytes, job: Job) -> bytes:
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{job.name} is an old .doc file, or has a password. Save it as .docx, without one.")
    try:
        archive = zipfile.ZipFile(BytesIO(data))
        members = _members(archive, job.name)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, UnicodeDecodeError) as error:
        raise InputError(f"{job.name} is no DOCX file, or is damaged: {first_line(error)} Save it again.") from None

    def opened(name: str) -> Source:
        return Source.decoded(members[name], f"{job.name} ({name})", None)

    def related(name: str, kinds: Sequence[str]) -> list[str]:
        """The parts of these kinds that a part refers to; with no name, those of the package."""
        folder, _, file = name.rpartition("/")
        spellings = {unquote(member).lower(): member for member in members}
        listing = spellings.get(posixpath.join(folder, "_rels", f"{file}.rels").lower())
        found = []
        for link in (child.attributes for child in parse_tree(opened(listing)).children) if listing else ():
            if link.get("Type", "").rpartition("/")[2] in kinds and link.get("TargetMode") != "External":
                path = posixpath.normpath(posixpath.join("/", folder, unquote(link.get("Target", ""))))
                found.append(spellings.get(path.lstrip("/").lower(), ""))
        return list(filter(None, dict.fromkeys(found)))

    main = next(iter(related("", ["officeDocument"])), None)
    if not main or not _MAIN_ROOT.search(opened(main).text[:2000]):
        raise InputError(f"{job.name} is a ZIP archive, but holds no Word document.")
    names = [main, *related(main, _WITH_PROSE)]

    parts, passages = dict[str, tuple[Source, Splice]](), list[Passage]()
    for name in names:
        source = opened(name)
        parts[name] = source, Splice(source.text)
        passages += _passages(*parts[name], name, job)
    job.translate(passages)
    if any(related(name, ["chart", "chartEx", "diagramData"]) for name in names):
        job.notes.append(f"{job.name} has charts or SmartArt, whose text is not translated.")
    if not any(passage.is_changed for passage in passages):
        return data

    for name in related(main, ["styles"]):
        source = opened(name)
        parts[name] = source, Splice(source.text)
    for name, (source, splice) in parts.items():
        members[name] = source.encoded(_with_language(splice.text(), job))
    with zipfile.ZipFile(output := BytesIO(), "w") as written:
        for member in archive.infolist():
            written.writestr(zipfile.ZipInfo(member.filename), members[member.filename], zipfile.ZIP_DEFLATED)
    return output.getvalue()


def _members(archive: zipfile.ZipFile, name: str) -> dict[str, bytes]:
    """zipfile unpacks no more than the size that a member states."""
    sizes = [member.file_size for member in archive.infolist()]
    if len(sizes) > MAX_MEMBERS or sum(sizes) > MAX_UNPACKED or max(sizes, default=0) > MAX_FILE:
        raise InputError(
            f"{name} has more than {MAX_MEMBERS:,} parts, or unpacks to more than {MAX_UNPACKED >> 30} GB, or to more "
            f"than {MAX_FILE >> 20} MB in one part. Split the document."
        )
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in archive.infolist()):
        raise NotImplementedError("Word does not compress files in that way")
    return {member.filename: archive.open(member).read(member.file_size + 1) for member in archive.infolist()}


def _passages(source: Source, splice: Splice, name: str, job: Job) -> list[Passage]:
    passages, count, part = list[Passage](), 0, name.rpartition("/")[2].removesuffix(".xml")
    root, ways = parse_tree(source), [*map(is_right_to_left, (job.source_lang, job.target_lang))]
    for element in root.walk():
        place = f"{count + (element.name == 'p')}" + ("" if part.startswith("document") else f" of {part}")
        if element.name == "p" and element.prefix == root.prefix:
            count += 1
            passages.append(add_paragraph(splice, element, place, ways[1] if ways[0] != ways[1] else None))
        elif element.name == "docPr" and (description := element.attributes.get("descr")):  # of a picture
            passages.append(passage := Passage(place).add(description))
            splice.place(*splice.attributes(element.start, element.inside)["descr"].span("value"), passage, quoted)
    return passages


def _with_language(text: str, job: Job) -> str:
    """Or the spelling checker would underline every word."""
    language = job.target_lang.replace("_", "-")
    return _LANGUAGE.sub(
        lambda found: found[1] + (language if closeness(job.source_lang, found[2]) else found[2]), text
    )
