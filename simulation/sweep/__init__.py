"""Many simulations from one command, and one summary of them."""
