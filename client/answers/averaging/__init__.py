"""A hospital's side of federated averaging."""
