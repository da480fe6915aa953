"""Tiny untrained checkpoints in the layouts of OPUS-MT, M2M100, NLLB and both mBARTs."""

import io
import json

import sentencepiece
import torch
import transformers
from builders import ENGLISH, GERMAN

SIZE = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
SIZE |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "max_position_embeddings": 128, "init_std": 0.2}


def train_pieces(sentences, size, path):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences), model_writer=model, vocab_size=size, character_coverage=1, minloglevel=2
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_file=str(path))
    return [(processor.id_to_piece(index), processor.get_score(index)) for index in range(3, size)]


def opus_mt(folder, sources, targets, languages=()):
    folder.mkdir()
    pieces = train_pieces(sources, 150, folder / "source.spm") + train_pieces(targets, 120, folder / "target.spm")
    vocab = {piece: id_ for id_, piece in enumerate(["</s>", "<unk>", *dict(pieces), *languages, "<pad>"])}
    (folder / "vocab.json").write_text(json.dumps(vocab))
    (folder / "tokenizer_config.json").write_text('{"source_lang": "en", "target_lang": "de"}')
    ids = {"pad_token_id": vocab["<pad>"], "decoder_start_token_id": vocab["<pad>"], "eos_token_id": 0}
    torch.manual_seed(0)
    model = transformers.MarianMTModel(transformers.MarianConfig(vocab_size=len(vocab), **ids, **SIZE))
    model.generation_config.bad_words_ids = [[vocab["<pad>"]]]
    model.save_pretrained(folder)
    return folder


def multilingual(folder, family):
    folder.mkdir()
    pieces = train_pieces(ENGLISH + GERMAN, 200, folder / "sentencepiece.bpe.model")
    pieces = [(special, 0.0) for special in ("<s>", "<pad>", "</s>", "<unk>")] + pieces
    vocab = {piece: id_ for id_, (piece, _) in enumerate(pieces)}
    if family == "m2m100":
        (folder / "vocab.json").write_text(json.dumps(vocab))
        tokenizer = transformers.M2M100Tokenizer(str(folder / "vocab.json"), str(folder / "sentencepiece.bpe.model"))
    elif family == "nllb":
        letters = dict.fromkeys([*list(vocab)[:4], *"".join(list(vocab)[4:])])
        tokenizer = transformers.NllbTokenizer(vocab={letter: id_ for id_, letter in enumerate(letters)}, merges=[])
    else:
        tokenizer = (transformers.MBartTokenizer if family == "mbart" else transformers.MBart50Tokenizer)(vocab=pieces)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    if family in ("m2m100", "nllb"):
        model = transformers.M2M100ForConditionalGeneration(transformers.M2M100Config(vocab_size=420, **SIZE))
    else:
        model = transformers.MBartForConditionalGeneration(transformers.MBartConfig(vocab_size=420, **SIZE))
    model.save_pretrained(folder)
    return folder
