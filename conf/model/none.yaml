# No model: it only describes the patients. docs/running.md says what the report then holds.
name: none
