"""What installs a hospital. None of it is part of the installed package."""
