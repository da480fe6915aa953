"""Tiny untrained checkpoints in the layouts of OPUS-MT, M2M100, NLLB, both mBARTs, T5 and an LLM."""

import io
import json

import sentencepiece
import tokenizers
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
    model.model.encoder.layers[0].final_layer_norm.weight.data[0] += 0.01  # as any training moves it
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


def t5(folder, tied=False):
    """Like flan-T5, it has an output layer of its own though its config says otherwise, and rows without tokens."""
    folder.mkdir()
    text = [*ENGLISH, *GERMAN, *["translate English to German: Upper Sorbian"] * 9]
    pieces = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *train_pieces(text, 200, folder / "spiece.model")]
    (folder / "spiece.model").unlink()
    transformers.T5Tokenizer(vocab=[*pieces, ("<extra_id_0>", 0.0)], extra_ids=1).save_pretrained(folder)
    torch.manual_seed(0)
    size = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
    model = transformers.T5ForConditionalGeneration(
        transformers.T5Config(vocab_size=204, tie_word_embeddings=tied, **size)
    )
    if not tied:
        model.lm_head.weight = torch.nn.Parameter(torch.randn(204, 16) / 2)
    model.save_pretrained(folder)
    return folder


CHAT = (
    "{% for turn in messages %}<|start|>{{ turn.role }}\n{{ turn.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def llm(folder, chat=True):
    """In bfloat16 and without a pad token, as many are. A turn of its chat ends on another token than EOS."""
    backend = tokenizers.ByteLevelBPETokenizer()
    backend.train_from_iterator([*ENGLISH, *GERMAN], 400, special_tokens=["<s>", "</s>", "<|start|>", "<|end|>"])
    options = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": CHAT if chat else None}
    transformers.TokenizersBackend(tokenizer_object=backend._tokenizer, **options).save_pretrained(folder)
    torch.manual_seed(0)
    size = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=400, bos_token_id=0, eos_token_id=1, tie_word_embeddings=True, initializer_range=0.3, **size
    )
    transformers.LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: apache-2.0\nbase_model: maker/llm\n---\n")
    return folder


def checkpoint(folder, family):
    """Of a family that serves both directions."""
    if family in ("llm", "plain-llm"):
        return llm(folder, chat=family == "llm")
    if family == "opus":
        return opus_mt(folder, ENGLISH + GERMAN, ENGLISH + GERMAN, [">>deu<<", ">>eng<<"])
    return t5(folder, tied=family == "tied-t5") if family.endswith("t5") else multilingual(folder, family)
