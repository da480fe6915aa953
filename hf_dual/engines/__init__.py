"""Running a model on CTranslate2, and choosing between that and torch. `models.base.Engine` is the protocol."""
