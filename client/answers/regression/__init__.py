"""A hospital's share of a regression: its Newton steps, imputations, tuning and bootstrap."""
