"""The names in the folder of a pair or of a run."""

CONFIG_FILE = "config.json"  # a folder counts as complete once it has this file
STATE_FILE = "_run.json"  # and as the output folder of a run, this one
PLAN_FILE, LEXICON_FILE = "plan.yaml", "lexicon.json"
FINGERPRINTS_FILE, CONVERSIONS_FOLDER = "_fingerprints.json", "_ctranslate2"
PHRASES_FOLDER, TABLE_FILES = "_phrases", ("xy-table.json", "yx-table.json")
STAGES_FOLDER, CHECKPOINTS_FOLDER, LOGS_FOLDER = "_stages", "_checkpoints", "_logs"
WARM_START = "warm_start"  # the stage that the others start from
PAIRS_BELOW = ("checkpoint-*", f"{STAGES_FOLDER}/*", f"{CHECKPOINTS_FOLDER}/*/*")  # of a training, and of a run
