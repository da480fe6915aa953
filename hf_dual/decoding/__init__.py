"""From single sentences to ranked translations: search, sampling and dual inference."""
