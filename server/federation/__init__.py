"""The enrolled hospitals, and the exchanges with them."""
