"""First guesses at a study or a mapping, from a table. Each guess is marked, and what is ambiguous is left open."""
