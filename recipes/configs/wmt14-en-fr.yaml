# The DSL paper's English–French setting. The paper trained on 12M pairs; this streams all of WMT14.
#   accelerate launch recipes/dsl.py --config recipes/configs/wmt14-en-fr.yaml
train: wmt/wmt14
source_lang: en
target_lang: fr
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
output_dir: runs/wmt14-en-fr
