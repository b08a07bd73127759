"""What may leave, and the record of what did."""
