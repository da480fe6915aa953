# A decoder-only model with LoRA, for one GPU. The frozen model is also the language model of both languages.
#   accelerate launch recipes/dsl.py --config recipes/configs/llm-lora.yaml --train data/train --validation data/val
model: HuggingFaceTB/SmolLM2-1.7B-Instruct
source_lang: en
target_lang: de
use_peft: true
lora_target_modules: all-linear
dtype: bfloat16
bf16: true
activation_checkpointing: true
max_tokens_per_batch: 2048
learning_rate: 2e-4
num_train_epochs: 2
early_stopping_patience: 3
num_beams: 4
output_dir: runs/llm-en-de
