"""The commands that use a dual model. Each has a dataclass of its flags here, and a module with its `run`."""

import inspect
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from hf_dual.data.request import ReaderSettings
from hf_dual.errors import InputError
from hf_dual.plan.flags import DeviceMap, Dtype, PretrainedSettings
from hf_dual.settings import Data, File, Language, Name, Size, Usage, Weight, help_lines, settings_of

Model = Annotated[str, Usage("MODEL", "positional")]
RECIPES = {"dsl": "Train a dual model on a parallel corpus.", "semi": "Improve a dual model with monolingual text."}


@dataclass(kw_only=True)
class _Running:
    """
    Args:
        model: The output folder of a run, a Hub id or, for translate, serve, check and rerank, an export.
        revision: The branch, tag or commit of a model on the Hub.
        device: The device that runs the model, such as cpu, cuda:1 or mps. By default a CUDA GPU, if there is one.
        device_map: Spread each model over the GPUs, as transformers' from_pretrained does.
        dtype: The type of the model's weights. By default they are loaded as they were saved.
        engine: The library that runs the directions. auto takes CTranslate2 on a CPU, if it can run them.
        compute_type: The type in which CTranslate2 computes. int8 is faster and a little less exact.
        batch_size: The most sentences in one batch. Lower it to use less memory.
        no_fast_paths: Run nothing but transformers' own code, which is slower and rounds otherwise.
    """

    model: Model
    revision: str | None = None
    device: str | None = None
    device_map: DeviceMap | None = None
    dtype: Dtype | None = None
    engine: Literal["auto", "transformers", "ctranslate2"] = "auto"
    compute_type: Literal["float32", "int8"] = "float32"
    batch_size: Size | None = None
    no_fast_paths: bool = False


@dataclass(kw_only=True)
class _Ranking:
    """
    Args:
        alpha: Rank candidates by α·log P(y|x) + (1−α)·log P(x|y), in place of the model's tuned weights.
        lm_weight: The weight of the language model's log P(y) in a candidate's score.
        length_bonus: What each character of a candidate adds to its score.
    """

    alpha: float | None = None
    lm_weight: float | None = None
    length_bonus: float | None = None


@dataclass(kw_only=True)
class _Lines(_Ranking, _Running):
    """
    Args:
        to: The language of the translations.
        n_best: Print this many of each line's best candidates as JSON, with their scores.
        input: The file to read, in place of standard input.
        output: The file to write once the work is complete, in place of standard output.
        encoding: The encoding of the input, unless it has a byte-order mark. By default UTF-8.
    """

    to: Language
    n_best: Size | None = None
    input: File | None = None
    output: File | None = None
    encoding: str | None = None


@dataclass(kw_only=True)
class _Translating:
    """
    Args:
        num_beams: The beam size. By default it is the model's own.
        glossary: The terms that translations must use: a table of two columns, or TBX.
        memory: A translation memory, whose translations are reused. It may be repeated, with the latest last.
        resource_encoding: The encoding of the files of --glossary and --memory, such as cp1252. By default UTF-8.
    """

    num_beams: int | None = None
    glossary: File | None = None
    memory: list[Annotated[str, Usage("DATA", "append")]] | None = None
    resource_encoding: str | None = None


@dataclass(kw_only=True)
class _Reading(ReaderSettings):
    """
    Args:
        data: Sentence pairs: line-aligned files by their prefix or as SOURCE::TARGET, one file, or a data set.
        split: The split of a data set to read: by default train for score and data, validation for tune, else test.
    """

    data: Data
    split: Name = "test"


@dataclass(kw_only=True)
class Translate(_Translating, _Lines):
    """Translate a document, a folder of them, or lines of text with one output line for each.

    Args:
        input: The file or the folder to read, in place of standard input.
        output: The file to write once the work is complete, in place of standard output; or the folder.
        no_dual: Translate by plain beam search, without the lexicon, dual inference or the phrase table.
        no_split: Translate each line as one sentence, and do not split it.
        protect: A regular expression for further text that must come through unchanged. It may be repeated.
        confidence: Check each translation. Lines then come as JSON, and PO and XLIFF units get notes.
        format: text, markdown, html, po, xliff, json, srt, vtt or docx. By default the input's extension tells.
    """

    no_dual: bool = False
    no_split: bool = False
    protect: list[Annotated[str, Usage("REGEX", "append")]] | None = None
    confidence: bool = False
    format: Name | None = None


@dataclass(kw_only=True)
class Serve(_Translating, _Running):
    """Offer dual models in a browser, and to other programs by LibreTranslate's HTTP API.

    Args:
        host: The address to listen on. Any but the loopback address needs --api_key or --no_api_key.
        port: The port to listen on. 0 takes a free one.
        api_key: The secret that clients must send. By default it is $HF_DUAL_API_KEY.
        no_api_key: Serve anyone who can reach --host, without a key.
        allow_origin: A site whose scripts may call the server, such as https://cat.example.org. It may be repeated.
        char_limit: The most characters of one text in a request.
        file_limit: The most megabytes of one uploaded document.
        queue_limit: The most requests that are at work or waiting.
        corrections: A .jsonl file that gets people's corrections, which then answer the same sentences.
    """

    model: list[Model]  # type: ignore[assignment]
    host: str = "127.0.0.1"
    port: int = 5000
    api_key: str | None = None
    no_api_key: bool = False
    allow_origin: list[Annotated[str, Usage("URL", "append")]] | None = None
    char_limit: Size = 10_000
    file_limit: Size = 20
    queue_limit: Size = 128
    corrections: File | None = None


@dataclass(kw_only=True)
class Check(_Reading, _Running):
    """Find what is made up, left out or changed in any translations, and print it as JSON Lines.

    Args:
        to: The language of the translations.
        html: Also write a web page to this file, with the worst lines first.
        glossary: The terms that translations must use: a table of two columns, or TBX.
        resource_encoding: The encoding of the file of --glossary, such as cp1252. By default UTF-8.
    """

    to: Language
    html: File | None = None
    glossary: File | None = None
    resource_encoding: str | None = None


@dataclass(kw_only=True)
class Align(_Running):
    """Find the sentences that translate each other in two documents or folders, and print them as JSON Lines.

    Args:
        source: A document in the source language, or a folder of them.
        target: Its translation, or a folder of them.
        source_lang: The code of the source language.
        target_lang: The code of the target language.
        model: A dual model of the two languages, whose directions then judge the sentences too.
        no_split: Take each line for one sentence, and do not split it.
        encoding: The encoding of the input, unless it has a byte-order mark. By default UTF-8.
    """

    source: Annotated[str, Usage("SOURCE", "positional")]
    target: Annotated[str, Usage("TARGET", "positional")]
    source_lang: Language
    target_lang: Language
    model: Annotated[str, Usage("MODEL")] | None = None  # type: ignore[assignment]
    no_split: bool = False
    encoding: str | None = None


@dataclass(kw_only=True)
class Rerank(_Lines):
    """Choose among the "candidates" for the "source" of each JSON line, with one output line for each."""


@dataclass(kw_only=True)
class Score(_Reading, _Running):
    """Print each sentence pair's log-probabilities, duality gap and dual cross-entropy as JSON Lines.

    Args:
        no_lm: Leave out the language models' log_p_x and log_p_y and the gap, which saves their time.
        keep_best: Print only this many sentence pairs, or this percentage, with the lowest dual cross-entropy.
        max_cross_entropy: Print only the sentence pairs whose dual cross-entropy is at most this.
    """

    split: Name = "train"
    no_lm: bool = False
    keep_best: Annotated[str, Usage("N")] | None = None
    max_cross_entropy: Weight | None = None


@dataclass(kw_only=True)
class Evaluate(_Ranking, _Reading, _Running):
    """Score dual models and other systems' output on a test set, and test each row against the first.

    Args:
        alpha: Rank candidates by α·log P(y|x) + (1−α)·log P(x|y). It may be repeated, for one row each.
        num_beams: The beam size. By default it is the model's own.
        no_dual: Score plain beam search alone.
        to: Score only the direction into this language.
        system: Files with another system's translations into --to, one line for each sentence pair of --data.
        metrics: bleu, chrf, chrf++, ter, or evaluate:NAME for a module of `evaluate`. By default bleu and chrf.
        save_translations: A folder that gets the scored translations, as text files.
        json: Print the scores as JSON, in place of a table.
    """

    model: list[Model]  # type: ignore[assignment]
    alpha: list[Annotated[float, Usage(action="append")]] | None = None  # type: ignore[assignment]
    num_beams: int | None = None
    no_dual: bool = False
    to: Language | None = None
    system: list[File] | None = None
    metrics: list[Name] | None = None
    save_translations: File | None = None
    json: bool = False


@dataclass(kw_only=True)
class Tune(_Reading, _Running):
    """Choose the weights of dual inference on validation data, and store them in the dual model.

    Args:
        candidates: Tune for rerank, in place of --data, on its JSON Lines with a "reference" in each.
        to: The language of the --candidates.
        two_term: Tune only the weight α of each direction, with no lexicon, language model, length term or table.
        metrics: The metric to tune for: bleu, chrf, chrf++, ter, or evaluate:NAME for a module of `evaluate`.
    """

    data: Data | None = None  # type: ignore[assignment]
    split: Name = "validation"
    candidates: File | None = None
    to: Language | None = None
    two_term: bool = False
    metrics: list[Name] | None = None


@dataclass(kw_only=True)
class Export:
    """Write each direction as a plain transformers folder, with any adapter merged, that loads without hf_dual.

    Args:
        model: The output folder of a run, or a Hub id.
        output_dir: The folder that gets a folder for each direction.
        revision: The branch, tag or commit of a model on the Hub.
        dtype: The type of the written weights. Half precision rounds them.
        ctranslate2: Also make the folder a dual model that runs on CTranslate2, without torch.
        quantization: Store the weights for CTranslate2 as int8, in a quarter of the size.
        with_phrases: Give the model for CTranslate2 the phrase table too, which quotes your training text.
    """

    model: Model
    output_dir: File
    revision: str | None = None
    dtype: Dtype = "float32"
    ctranslate2: bool = False
    quantization: Literal["int8"] | None = None
    with_phrases: bool = False


@dataclass(kw_only=True)
class Push:
    """Upload a saved dual model to the Hub.

    Args:
        model: The output folder of a run.
        repo_id: The Hub repository, such as user/model. It is made if it does not exist.
        private: Upload to a private repository, as is the default.
        public: Upload to a public repository, from which anyone can download the model and read its lexicon.
        with_phrases: Upload the phrase table, which quotes the training text. By default only a private push does.
        revision: The branch that gets the model, which is made if it does not exist. By default it is main.
    """

    model: Model
    repo_id: Annotated[str, Usage("REPO", "positional")]
    private: bool = False
    public: bool = False
    with_phrases: bool | None = None
    revision: str | None = None


@dataclass(kw_only=True)
class Assemble(PretrainedSettings):
    """Make a dual model from existing models, with no data and no training.

    Args:
        output_dir: The folder that gets the dual model.
        source_lang: The code of the source language. With --model it is en by default.
        target_lang: The code of the target language. With --model it is de by default.
        overwrite_output_dir: Replace the dual model that --output_dir holds.
    """

    output_dir: File
    source_lang: Language | None = None
    target_lang: Language | None = None
    overwrite_output_dir: bool = False


@dataclass(kw_only=True)
class ShowData(_Reading):
    """Print a corpus as JSON Lines: as it is read, or with --filter as a run would train on it.

    Args:
        source_lang: The code of the source language. By default it is en, if the corpus names that language.
        target_lang: The code of the target language. By default it is de, if the corpus names that language.
        monolingual: Read monolingual text in --source_lang.
        filter: Print only the rows that pass the training filters.
        max_words: With --filter, leave out the sentences that have more words: by default 50. 0 keeps all.
        max_length_ratio: With --filter, leave out rows with one side this many times longer: by default 3. 0 keeps all.
        deduplicate: With --filter, keep only one copy of each row.
    """

    data: list[Annotated[str, Usage("DATA", "positional")]]  # type: ignore[assignment]
    split: Name = "train"
    source_lang: Language | None = None
    target_lang: Language | None = None
    monolingual: bool = False
    filter: bool = False
    max_words: int | None = None
    max_length_ratio: float | None = None
    deduplicate: bool | None = None


COMMANDS: dict[str, Any] = {kind.__name__.lower(): kind for kind in (Assemble, Translate, Serve, Check, Rerank, Score)}
COMMANDS |= {"evaluate": Evaluate, "tune": Tune, "export": Export, "push": Push, "data": ShowData, "align": Align}
_RIVALS = (("api_key", "no_api_key"), ("private", "public"), ("data", "candidates"), ("device", "device_map"))


def refuse_rivals(flags: Any) -> None:
    for first, second in _RIVALS:
        if getattr(flags, first, None) and getattr(flags, second, None):
            raise InputError(f"Give --{first} or --{second}, not both.")


def help_text(command: str | None) -> str:
    summaries = RECIPES | {name: inspect.getdoc(kind).partition("\n")[0] for name, kind in COMMANDS.items()}  # type: ignore[union-attr]
    if command is None:
        lines = (f"  {name:<11}{summary}" for name, summary in summaries.items())
        return "\n".join(["usage: hf-dual COMMAND [flags]", "", "Dual learning for machine translation.", "", *lines])
    required = (str(setting) for setting in settings_of(COMMANDS[command]).values() if setting.is_required)
    return "\n".join(
        [
            f"usage: hf-dual {command} {' '.join(required)} [flags]",
            "",
            summaries[command],
            "",
            *help_lines(COMMANDS[command]),
        ]
    )
