"""The trainers, their arguments and their callbacks."""
