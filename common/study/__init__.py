"""What is studied: variables, the outcome, conditions and scores."""

from common.study.definition import Study, bundled_studies, load_study

__all__ = ["Study", "bundled_studies", "load_study"]
