import pytest
import torch
from builders import ENGLISH, GERMAN, succeed

from hf_dual import DualModel
from hf_dual.engines.exported import ExportedModel


@pytest.fixture(scope="session")
def export_folder(pair_folder, tmp_path_factory):
    """Of the trained pair, with language models that know their languages."""
    folder, pair = tmp_path_factory.mktemp("served"), DualModel.from_pretrained(pair_folder)
    for lm, texts in zip(pair.lms, (ENGLISH, GERMAN), strict=True):
        optimizer = torch.optim.Adam(lm.requires_grad_().parameters(), 0.02)
        for start in range(0, 400, 16):
            (-lm(**lm.collate(lm.encode(texts[start : start + 16]))).log_p.mean()).backward()
            optimizer.step()
            optimizer.zero_grad()
    pair.save_pretrained(folder / "pair")
    succeed("export", folder / "pair", "--ctranslate2", "--output_dir", folder / "export")
    return folder / "export"


@pytest.fixture
def exported(export_folder):
    return ExportedModel(export_folder)
