"""Which words and phrases of a pair translate each other, as far as both directions agree."""
