"""The plain summary that opens a report."""

from collections.abc import Iterator

from server.report.measures import PART_NAMES, measure
from server.report.page import Caution, Headline, Section
from server.report.tables import count
from server.results import Performance, Results

MODEL_NAMES = {
    "logistic": "logistic regression",
    "glm": "exact logistic regression",
    "mlp": "multi-layer perceptron",
    "cnn": "convolutional network",
    "xgboost": "boosted trees",
    "private_trees": "differentially private trees",
}


def model_in_words(results: Results) -> str:
    name = MODEL_NAMES.get(results.model, results.model)
    return name if results.settings.candidates else f"external validation of {name}"


def several(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def judged_patients(results: Results) -> str:
    return f"{PART_NAMES[results.judged_on].lower()} patients"


def _what_was_done(results: Results) -> str:
    roles, judged = list(results.hospitals.values()), results.metrics[results.judged_on]
    model = MODEL_NAMES.get(results.model, results.model)
    patients = f"{judged.n:,} {judged_patients(results)}" if judged.n else judged_patients(results)
    if not results.settings.candidates:
        hospitals = several(len(roles), "hospital")
        return f"A saved model ({model}) was judged on {patients} at {hospitals}, without further training."
    trained = results.metrics["train"].n
    among = f" on {trained:,} patients" if trained else ""
    where = f", with {several(roles.count('test'), 'hospital')} kept out of training" if "test" in roles else ""
    return (
        f"{several(roles.count('train'), 'hospital')} trained one model ({model}){among}. "
        f"It was judged on {patients}{where}."
    )


def _share(judged: Performance, name: str) -> str | None:
    if name in judged.at_least:
        return f"at least {int(round(100 * judged.at_least[name], 6))}%"
    return None if (value := getattr(judged, name)) is None else f"{value:.0%}"


def _two_classes(results: Results, judged: Performance) -> Iterator[str]:
    event = f"“{results.study.outcome or 'outcome'} = {results.study.classes[1]}”"
    if judged.auc is not None:
        yield (
            f"Given one patient with {event} and one without, the model gives the first the higher risk "
            f"{judged.auc:.0%} of the time (the AUC; chance is 50%)."
        )
    if judged.auc is not None and (found := _share(judged, "recall")) and (spared := _share(judged, "specificity")):
        yield (
            f"At a threshold of {results.threshold:.3g} it finds {found} of the patients with {event}, "
            f"and calls {spared} of the others low risk."
        )
    if judged.observed_expected is not None:
        yield f"For every 100 events that it predicted, {100 * judged.observed_expected:.0f} occurred."


def _more_classes(results: Results, judged: Performance) -> Iterator[str]:
    if judged.accuracy is not None:
        yield f"It puts {judged.accuracy:.0%} of them in the right one of {len(results.study.classes)} classes."
    if areas := [f"{one.auc:.2f} for “{name}”" for name, one in judged.by_class.items() if one.auc is not None]:
        yield f"The AUC of each class against the rest is {', '.join(areas)} (chance is 0.5, and perfect is 1)."


def summary_section(results: Results) -> Section:
    judged, two = results.metrics[results.judged_on], len(results.study.classes) == 2
    findings = (_two_classes if two else _more_classes)(results, judged)
    shown = (
        {
            "AUC": "auc",
            "Sensitivity": "recall",
            "Specificity": "specificity",
            "Observed / expected": "observed_expected",
        }
        if two
        else {"Macro AUC": "auc", "Accuracy": "accuracy", "Macro F1": "f1"}
    )
    cells = {judged_patients(results).capitalize(): count(judged.n)}
    key = "Brackets hold 95% intervals."
    if (min_cell := results.settings.min_cell) > 1:
        key += (
            f" A value is “hidden”, or given as a bound (≥), where it would reveal a count of fewer than {min_cell} "
            "patients."
        )
    return Section(
        "Summary",
        [
            *map(Caution, results.alarms),
            " ".join((_what_was_done(results), *findings)),
            Headline(cells | {title: measure(judged, name) for title, name in shown.items()}),
            *map(Caution, results.lesser_warnings),
            *results.notes,
            f"{key} A value is “not estimable” where the patients do not allow it, as with no events.",
        ],
    )
