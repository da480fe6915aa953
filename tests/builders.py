"""Small models and files for the tests, and plain transformers code to compare with."""

import io
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest import mock

import torch

from hf_dual import DualModel, DualSeq2SeqTrainer, DualTrainingArguments, cli
from hf_dual.data.grammar import generate_pairs
from hf_dual.decoding.candidates import FORWARD, LM, REVERSE, Candidate
from hf_dual.evaluation import significance
from hf_dual.evaluation.metrics import BLEU, Output
from hf_dual.models.backbones import GruSize, LanguageModelSize, MarianSize
from hf_dual.models.tokenizer import train_tokenizer
from hf_dual.reporting import figures
from hf_dual.training.arguments import DualSemiArguments
from hf_dual.training.semi import DualSemiTrainer

ROOT = Path(__file__).parent.parent
PAIRS = generate_pairs(400, seed=1)
ENGLISH, GERMAN = [x for x, _ in PAIRS], [y for _, y in PAIRS]
# For validation: an untrained model takes long over a long sentence.
SHORT = sorted(PAIRS[100:200], key=lambda pair: len(pair[0] + pair[1]))[:4]
# So that a change of weights is the gradient times the learning rate.
ONE_SGD_STEP = {
    "lambda_xy": 0.01,
    "lambda_yx": 0.01,
    "max_steps": 1,
    "optim": "sgd",
    "learning_rate": 0.01,
    "lr_scheduler_type": "constant",
    "max_grad_norm": 0,
    "max_tokens_per_batch": 400,
    "save_strategy": "no",
    "disable_tqdm": True,
    "use_cpu": True,
}

# Most runs in the tests need no true report, which would double their time. The fixture `whole_report` undoes this.
WHOLE_REPORT = {(significance, "RESAMPLES"): significance.RESAMPLES, (figures, "_png"): figures._png}
significance.RESAMPLES, figures._png = 5, lambda figure: b"a picture"


@cache
def tokenizer(size=600):
    return train_tokenizer(ENGLISH + GERMAN, size)


def new_pair(arch="marian", dropout=0.0, width=16, seed=0, sizes=(600, 600, 600, 600)):
    """An untrained pair with LMs; `sizes` are the vocabularies of its four models. The LMs have dropout."""
    torch.manual_seed(seed)
    size = MarianSize(width, 2 * width, 2, 1, 1) if arch == "marian" else GruSize(width, width + 4, width - 4)
    xy, yx, x, y = map(tokenizer, sizes)
    return DualModel.from_models(
        (size.build(xy, dropout), xy),
        (size.build(yx, dropout), yx),
        source_lang="en",
        target_lang="de",
        source_lm=(LanguageModelSize(16, 2, 1).build(x, 0.5), x),
        target_lm=(LanguageModelSize(16, 2, 1).build(y, 0.5), y),
    )


def new_trainer(pair, folder, pairs=PAIRS[:8], eval_dataset=None, callbacks=None, **arguments):
    args = DualTrainingArguments(output_dir=str(folder), **ONE_SGD_STEP | arguments)
    return DualSeq2SeqTrainer(pair, args, train_dataset=pairs, eval_dataset=eval_dataset, callbacks=callbacks)


def semi_trainer(pair, folder, monolingual=(ENGLISH[200:220], GERMAN[300:320]), **arguments):
    args = DualSemiArguments(output_dir=str(folder), **ONE_SGD_STEP | {"generation_batch_size": 8} | arguments)
    return DualSemiTrainer(pair, args, monolingual=monolingual, train_dataset=PAIRS[:8])


def train(*args, **kwargs):
    trainer = new_trainer(*args, **kwargs)
    trainer.train()
    return trainer


def weights(module):
    return {name: tensor.detach().clone() for name, tensor in module.state_dict().items()}


def same_weights(first, second):
    return all(torch.equal(a, b) for a, b in zip(weights(first).values(), weights(second).values(), strict=True))


def same_pairs(first, second):
    """Whether two saved pairs have exactly the same weights, in all their models."""
    scorers = (DualModel.from_pretrained(folder).scorers for folder in (first, second))
    return all(same_weights(a, b) for a, b in zip(*scorers, strict=True))


def assert_close_pairs(first, second):
    first, second = ([weights(part) for part in DualModel.from_pretrained(f).scorers] for f in (first, second))
    torch.testing.assert_close(first, second, atol=2e-5, rtol=0)


def plain_log_probs(model, tokenizer, source, target):
    """The (length, vocabulary) log-probabilities and the labels of one pair, from the model's own `forward`."""
    labels = tokenizer(text_target=target, return_tensors="pt").input_ids
    start = torch.tensor([[model.config.decoder_start_token_id]])
    inputs = tokenizer(source, return_tensors="pt")
    logits = model(**inputs, decoder_input_ids=torch.cat([start, labels[:, :-1]], dim=1)).logits
    return logits[0].log_softmax(-1), labels[0]


def plain_log_p(direction, source, target):
    log_probs, labels = plain_log_probs(direction.model, direction.tokenizer, source, target)
    return log_probs[range(len(labels)), labels].sum()


def plain_lm_log_p(lm, text):
    eos = lm.tokenizer.eos_token_id
    ids = torch.tensor([[eos, *lm.tokenizer(text, add_special_tokens=False).input_ids, eos]])
    return -lm.model(ids, labels=ids).loss.item() * (ids.shape[1] - 1)


def candidate(text, forward=None, reverse=None, lm=None, **others):
    features = zip((FORWARD, REVERSE, LM), (forward, reverse, lm), strict=True)
    return Candidate(text, {name: value for name, value in features if value is not None}, **others)


def figure(translations, references, lang, metric=BLEU):
    """The score with its signature."""
    return metric.compare([Output(lang, [], references, translations)] * 2, resamples=2)[0]


def write_aligned(prefix, pairs, languages=("en", "de")):
    for side, lang in enumerate(languages):
        Path(f"{prefix}.{lang}").write_bytes("".join(f"{pair[side]}\n" for pair in pairs).encode())
    return str(prefix)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "_run.lock"}


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def hf_dual(*argv, stdin=b""):
    """Run the command in this process; gives its exit status, standard output and standard error."""
    stdin = stdin.encode() if isinstance(stdin, str) else stdin
    out, err, status = io.StringIO(), io.StringIO(), 0
    with mock.patch.multiple(sys, stdin=io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))), stdout=out, stderr=err):
        try:
            cli.main([str(word) for word in argv])
        except SystemExit as exit:
            status = exit.code
    return status, out.getvalue(), err.getvalue()


def succeed(*argv, stdin=b""):
    status, out, err = hf_dual(*argv, stdin=stdin)
    assert status == 0, err
    return out


def fail(*argv, stdin=b""):
    """The message of a command that must refuse its input."""
    status, _, err = hf_dual(*argv, stdin=stdin)
    assert status != 0 and "HF_DUAL_DEBUG" not in err, err
    return err[err.index("error: ") :]


def python(*argv, env=None, **options):
    """Run another Python process; gives its standard output."""
    command = [sys.executable, *map(str, argv)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=env or os.environ, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
