"""The coordinator's side of boosting."""
