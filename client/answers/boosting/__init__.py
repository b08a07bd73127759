"""A hospital's side of boosting."""
