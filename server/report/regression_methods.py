"""The methods paragraph's sentences on a regression, its bootstrap and an update."""

from collections.abc import Iterator

from common.analysis.estimates import Penalty
from common.settings import GlmSettings
from server.results import Results
from server.results.regression import Regression

MEAN_IMPUTED = "Missing values were replaced by the pooled mean of the training patients."
_UPDATES = {
    "intercept": "its intercept or baseline hazard was estimated again, and all else kept",
    "slope": "its linear predictor was given a new intercept and slope",
    "refit": "it was fitted again, from its own variables",
}


def _penalty(penalty: Penalty) -> str:
    if penalty.name == "firth":
        return "with Firth's penalty and Wald's intervals"
    if not penalty.strength:
        return "without a penalty"
    kind = f"an elastic net ({penalty.lasso_share:.0%} lasso)" if penalty.name == "elastic_net" else f"a {penalty.name}"
    chosen = f", which had the least loss in {penalty.folds}-fold cross-validation" if penalty.tuning else ""
    return f"with {kind} penalty of {penalty.strength:g} on the standardised coefficients{chosen}"


def _imputation(found: Regression) -> Iterator[str]:
    yield (
        f"Missing values of {', '.join(found.imputed)} were imputed {found.imputations} times by chained equations "
        "over all the hospitals, from the model's variables and the outcome, assuming that they are missing at random: "
        "nearly normal numbers by linear regression, other numbers by log-linear models on their quantiles, and flags "
        "and categories by logistic regression."
    )
    if found.mean_filled:
        yield f"Those of {', '.join(found.mean_filled)} took the mean."
    if found.penalty.strength:
        yield "One model was fitted to all the imputations together."
    else:
        yield "The fits were pooled by Rubin's rules, with Barnard and Rubin's degrees of freedom."
    yield "For prediction and validation, a missing value was inferred from the patient's other variables alone."


def regression_methods(results: Results, model: GlmSettings) -> Iterator[str]:
    found = results.regression
    penalty = found.penalty if found else Penalty(name=model.penalty_in_force, strength=model.ridge)
    name = "Logistic regression"
    if facts := results.study.follow_up:
        each = ", for the event and for competing ones," * len(facts.classes[2:])
        name = f"Cox's model{each} with a baseline hazard that is constant within bands of about equally many events,"
    if results.study.number:
        name = "Quasi-Poisson regression with a log link" if model.link == "log" else "Linear regression"
    yield f"{name} was fitted by Newton's method on pooled sums, {_penalty(penalty)}."
    if found and found.formula:
        yield f"Its formula was {found.formula}."
    if found and found.knots:
        yield "Splines were restricted cubic ones. Knots that it does not give lay at Harrell's quantiles."
    if found and found.imputations:
        yield from _imputation(found)
    elif not found or found.mean_filled:
        yield MEAN_IMPUTED
    if found and found.by_person:
        yield "Standard errors were robust to the clustering of stays within patients."


def bootstrap_methods(results: Results) -> Iterator[str]:
    if results.bootstrap and (found := results.regression):
        steps = ["the imputation (once)"] * bool(found.imputations) + ["the tuning"] * bool(found.penalty.tuning)
        yield (
            f"Optimism was estimated by Harrell's method from {results.bootstrap.samples} Poisson bootstrap samples of "
            f"the training patients, repeating {' and '.join([*steps, 'the fit'])} in each, with the same terms."
        )


def update_methods(results: Results) -> Iterator[str]:
    if results.updating:
        yield f"A saved model was updated on the training patients: {_UPDATES[results.updating.method]}."
