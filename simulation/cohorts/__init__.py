"""Seeded synthetic cohorts for the bundled studies. They show the software working, and say nothing about patients."""

from collections.abc import Callable
from pathlib import Path

from simulation.cohorts import covid, pte

# By study name: writes the cohort into a folder, and returns the path to read it from.
COHORTS: dict[str, Callable[[Path], Path]] = {"pte": pte.write, "pte_survival": pte.write, "covid": covid.write}
