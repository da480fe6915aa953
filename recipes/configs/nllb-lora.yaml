# NLLB with LoRA on a small language that it lacks. It gets the tag hsb_Latn, started from Czech's, and any missing
# letters. Give your own files, and change the languages to yours:
#   accelerate launch recipes/dsl.py --config recipes/configs/nllb-lora.yaml --train data/train --validation data/val
# With monolingual text, add --source_mono and --target_mono.
model: facebook/nllb-200-distilled-600M
source_lang: de
target_lang: hsb
related_lang: cs
use_peft: true
lora_target_modules: all-linear
preset: tiny  # for the language models and the size of an update
num_train_epochs: 10
early_stopping_patience: 3
num_beams: 5
output_dir: runs/nllb-de-hsb
