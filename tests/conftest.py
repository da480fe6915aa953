import atexit
import functools
import gc
import os
import shutil
import tempfile

# Set before any HuggingFace import: no test may reach the network or leave files in the user's cache.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HOME"] = tempfile.mkdtemp(prefix="hf-dual-tests-")
atexit.register(shutil.rmtree, os.environ["HF_HOME"], ignore_errors=True)

import hypothesis
import pytest
import torch
from builders import PAIRS, SHORT, WHOLE_REPORT, new_pair, train, write_aligned
from children import shrink_models
from pretrained import checkpoint

torch.set_num_threads(1)  # test files run two at a time

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # each training starts with a full collection, which need not go through the libraries


def pytest_runtest_setup(item):
    torch.set_num_threads(1)  # whatever the last test left, since the rounding depends on it
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(params=["marian", "gru"])
def arch(request):
    return request.param


@pytest.fixture(params=["transformers", "ctranslate2"])
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def pair_folder(tmp_path_factory):
    """A saved Marian pair that has learnt enough for its beams to differ in quality, with tuned weights."""
    folder = tmp_path_factory.mktemp("pair")
    pair = new_pair(width=48)
    steps = {"max_steps": 250, "learning_rate": 5e-3, "warmup_steps": 30, "optim": "adamw_torch", "max_grad_norm": 1}
    train(pair.with_language_models([]), folder / "_run", PAIRS, lambda_xy=0, lambda_yx=0, **steps)
    pair.config.num_beams = 4
    pair.config.inference_weights = {"en-de": {"alpha": 0.3}, "de-en": {"alpha": 0.6}}
    pair.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """A function from a family's name to the folder of a tiny checkpoint, which must not be changed."""
    return functools.cache(lambda family: checkpoint(tmp_path_factory.mktemp("published") / family, family))


@pytest.fixture
def whole_report(monkeypatch):
    for (module, name), value in WHOLE_REPORT.items():
        monkeypatch.setattr(module, name, value)


@pytest.fixture
def loops_allowed(monkeypatch):
    """For comparisons with a bare search. Whether so small a pair ever repeats itself depends on rounding."""
    monkeypatch.setattr("hf_dual.text.constraints.loops", lambda source, translation: False)


@pytest.fixture
def trained(pair_folder):
    from hf_dual import DualModel

    return DualModel.from_pretrained(pair_folder)


@pytest.fixture
def small_models(monkeypatch):
    shrink_models(monkeypatch.setitem)


@pytest.fixture
def corpus(tmp_path):
    """A recipe's flags for a hundred training pairs, four validation pairs and the folder `out`."""
    train, validation = write_aligned(tmp_path / "train", PAIRS[:100]), write_aligned(tmp_path / "val", SHORT)
    return ["--train", train, "--validation", validation, "--output_dir", tmp_path / "out"]


@pytest.fixture
def data(tmp_path):
    """The prefix of twenty line-aligned pairs."""
    return write_aligned(tmp_path / "data", PAIRS[:20])


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write
