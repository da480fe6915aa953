"""The values that some flags take. They stand here so that a parser can know them without importing torch."""

ENGINES, COMPUTE_TYPES = ("auto", "transformers", "ctranslate2"), ("float32", "int8")
DTYPES, DEVICE_MAPS = ("float32", "bfloat16", "float16"), ("auto", "balanced", "sequential")
METRICS_HELP = "bleu, chrf, chrf++, ter, or a module of `evaluate` by its name or path. The first one decides."
