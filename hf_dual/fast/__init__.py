"""Tuned code. Each function stands in for a plain one of the same name, which `hf_dual.speed.fast_path` marks."""
