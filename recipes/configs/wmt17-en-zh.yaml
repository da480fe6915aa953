# The DSL paper's English–Chinese setting. WMT17 stands in for its 10M pairs, so scores are not comparable.
#   accelerate launch recipes/dsl.py --config recipes/configs/wmt17-en-zh.yaml
# The GRU's sizes, the beam and λ are the paper's. It departs from the paper in these ways:
# - The vocabulary is one of subwords for both languages, and not one of words for each.
# - The language models are transformers.
# - AdamW trains every stage, with hf_dual's own learning rates and numbers of steps.
# - The scores are sacreBLEU's on raw text, so they cannot be set beside the paper's.
train: wmt/wmt17
source_lang: en
target_lang: zh
streaming: true
preset: paper
arch: gru
vocab_size: 30000
max_words: 50
num_beams: 12
paper_form: true
lambda_xy: 0.01
lambda_yx: 0.01
control: true
output_dir: runs/wmt17-en-zh
