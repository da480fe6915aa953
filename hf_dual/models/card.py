"""The README.md of a saved pair."""

from huggingface_hub import ModelCardData

from hf_dual.models.config import DualConfig


def model_card(config: DualConfig, text: str) -> str:
    source, target = config.languages
    metadata = ModelCardData(
        language=[source, target], library_name="transformers", pipeline_tag="translation", tags=["dual-learning"]
    )
    return f"""---
{metadata.to_yaml()}
---

# {source} ⇄ {target} translation pair

Two translation models, `{config.directions[0]}/` and `{config.directions[1]}/`, saved by hf_dual.

```python
import hf_dual
from transformers import pipeline

translate = pipeline("dual-translation", model="FOLDER_OR_ID_OF_THIS_PAIR")
translate(["..."], tgt_lang="{target}")
```

{text}

## Papers

- Xia et al., "Dual Supervised Learning", ICML 2017.
- Xia et al., "Dual Inference for Machine Learning", IJCAI 2017.
"""
