"""One module for each kind of input. Each yields rows: a tuple with one sentence for each requested language."""
