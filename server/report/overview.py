"""The plain summary that opens a report."""

from server.report.measures import judged_patients, measure
from server.report.outcome_wording import wording_for
from server.report.page import Caution, Headline, Section
from server.report.tables import count
from server.results import Results

MODEL_NAMES = {
    "logistic": "logistic regression",
    "glm": "exact logistic regression",
    "cox": "Cox regression",
    "mlp": "multi-layer perceptron",
    "cnn": "convolutional network",
    "xgboost": "boosted trees",
    "private_trees": "differentially private trees",
}


def model_name(results: Results, label: str) -> str:
    study = results.study
    if study.number and label == "glm":
        return "log-linear regression" if study.number.link == "log" else "exact linear regression"
    if label == "logistic" and (study.number or study.follow_up):
        return "linear regression" if study.number else "proportional hazards regression"
    return MODEL_NAMES.get(label, label)


def model_in_words(results: Results) -> str:
    name = model_name(results, results.model)
    if results.updating:
        return f"update of {model_name(results, results.updating.of)}"
    return f"external validation of {name}" if results.settings.only_judges else name


def several(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _what_was_done(results: Results) -> str:
    roles, judged = list(results.hospitals.values()), results.metrics[results.judged_on]
    model = model_name(results, results.model)
    patients = f"{judged.n:,} {judged_patients(results)}" if judged.n else judged_patients(results)
    if results.settings.only_judges:
        hospitals = several(len(roles), "hospital")
        return f"A saved model ({model}) was judged on {patients} at {hospitals}, without further training."
    trained = results.metrics["train"].n
    among = f" on {trained:,} patients" if trained else ""
    where = f", with {several(roles.count('test'), 'hospital')} kept out of training" if "test" in roles else ""
    did = (
        f"updated a saved model ({model_name(results, results.updating.of)})"
        if results.updating
        else f"trained one model ({model})"
    )
    return f"{several(roles.count('train'), 'hospital')} {did}{among}. It was judged on {patients}{where}."


def summary_section(results: Results) -> Section:
    judged, wording = results.metrics[results.judged_on], wording_for(results)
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
            " ".join((_what_was_done(results), *wording.findings())),
            Headline(cells | {title: measure(judged, name) for title, name in wording.headline.items()}),
            *map(Caution, results.lesser_warnings),
            *results.notes,
            f"{key} A value is “not estimable” where the patients do not allow it, as with no events.",
        ],
    )
