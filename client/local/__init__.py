"""What a hospital works out for itself. None of it is sent."""
