"""The recipes, installed as `hf_dual.recipes` so that `hf-dual` can run them."""
