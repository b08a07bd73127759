"""What `python -m server` reads and prints."""
