import pytest

from hf_dual import DualModel


@pytest.fixture(scope="module")
def pair(pair_folder):
    return DualModel.from_pretrained(pair_folder)
