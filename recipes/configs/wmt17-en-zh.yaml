# The DSL paper's English–Chinese setting. WMT17 stands in for its 10M pairs, so scores are not comparable.
#   accelerate launch recipes/dsl.py --config recipes/configs/wmt17-en-zh.yaml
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
