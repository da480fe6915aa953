"""What a run shows of its results: tables, figures, the report and the model card."""
