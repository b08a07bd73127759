"""From a hospital's own export to the table that the study asks for."""
