"""report.html, and the tables, figures and page that the sweep summary and the papers' pages share with it."""

from pathlib import Path

from server.report import description, model, over_time, overview, patients, resampling, validation
from server.report.methods import methods_section, record_section
from server.report.page import Page
from server.results import Results

REPORT_FILE = "report.html"


def _write_description(results: Results, out: Path) -> None:
    sections = [
        description.summary_section(results),
        patients.patients_section(results),
        description.differences_section(results),
        over_time.over_time_section(results),
        description.sample_size_section(results),
        methods_section(results),
        record_section(results),
    ]
    Page(f"{results.study.name}: the patients", results.study, sections).write(out / REPORT_FILE)


def write_report(results: Results, out: Path) -> None:
    """From `results` alone, so the page shows nothing that results.json hides."""
    if results.settings.describes:
        _write_description(results, out)
        return
    sections = [
        overview.summary_section(results),
        patients.patients_section(results),
        validation.performance_section(results),
        over_time.over_time_section(results),
        resampling.bootstrap_section(results),
        resampling.updating_section(results),
        validation.comparison_section(results),
        validation.hospital_section(results),
        validation.subgroup_section(results),
        validation.cross_validation_section(results),
        model.model_section(results),
        model.explanation_section(results),
        methods_section(results),
        record_section(results),
    ]
    Page(f"{results.study.name}: {overview.model_in_words(results)}", results.study, sections).write(out / REPORT_FILE)
