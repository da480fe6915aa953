"""The names in the folder of a dual model or of a run."""

STATE_FILE, MANIFEST_FILE, PLAN_FILE = "_run.json", "_manifest.json", "plan.yaml"
CARD_FILE, REPORT_FILE, RESULTS_FILE, FIGURES_FOLDER = "README.md", "report.md", "results.json", "report-figures"
LEXICON_FILE, FINGERPRINTS_FILE, CONVERSIONS_FOLDER = "lexicon.json", "_fingerprints.json", "_ctranslate2"
MISMATCHES_FILE, UNKNOWN_WORDS_FILE = "_mismatches.jsonl", "_unknown_words.tsv"
PHRASES_FOLDER, TABLE_FILES = "_phrases", ("xy-table.npy", "yx-table.npy")
STAGES_FOLDER, CHECKPOINTS_FOLDER, LOGS_FOLDER = "_stages", "_checkpoints", "_logs"
WARM_START = "warm_start"  # the stage that the others start from
MODELS_BELOW = ("checkpoint-*", f"{STAGES_FOLDER}/*", f"{CHECKPOINTS_FOLDER}/*/*")  # of a training, and of a run
OPTIONAL_PARTS = (LEXICON_FILE, FINGERPRINTS_FILE, PHRASES_FOLDER)
