"""What a run will do, as data. Every default of a recipe is decided here."""
