"""A methods paragraph written from the run's actual settings, and the record that lets it be repeated."""

from collections.abc import Iterator

from common.protocol.plan import TRUSTS_THE_COORDINATOR
from common.settings import BoostSettings, Candidate, GlmSettings, NetworkSettings
from server.report.measures import PART_NAMES
from server.report.outcome_wording import wording_for
from server.report.overview import model_name, several
from server.report.page import Section
from server.report.regression_methods import MEAN_IMPUTED, bootstrap_methods, regression_methods, update_methods
from server.report.tables import Table, size
from server.results import Results


def _design(results: Results) -> Iterator[str]:
    roles, split = list(results.hospitals.values()), results.settings.split
    if results.simulated:
        yield f"The network was simulated on one machine (distribution: {results.simulated})."
    if results.settings.describes:
        yield f"The patients of {several(len(roles), 'hospital')} were described together, and no model was fitted."
        return
    if results.settings.only_judges:
        yield (
            f"This is an external validation: a saved model was judged at {several(len(roles), 'hospital')}, with its "
            "own preprocessing, and was neither trained nor recalibrated."
        )
        return
    yield f"{several(roles.count('train'), 'hospital')} took part in training."
    if "test" in roles:
        yield f"All patients of {several(roles.count('test'), 'other hospital')} were held out for testing."
    if split.column:
        yield f"The column “{split.column}” assigned patients to training, validation and testing."
    elif split.validation or split.test:
        yield (
            f"At the training hospitals, a seeded hash of each patient's id held out {100 * split.validation:g}% for "
            f"validation and {100 * split.test:g}% for testing."
        )


def _preprocessing(results: Results, candidate: Candidate) -> Iterator[str]:
    if candidate.preprocess:
        logged = [name for name, forms in results.shapes.items() if any(one.pole is not None for one in forms)]
        yield (
            "Numbers were held within bounds set from the training patients' pooled deciles. One that was strongly "
            "skewed, or had many far values, was also offered as a shifted logarithm or within wider bounds, and "
            f"forms that the regression did not need were removed (logarithms kept: {', '.join(logged) or 'none'})."
        )
    yield f"{MEAN_IMPUTED} Variables were standardised with those patients' pooled mean and standard deviation."


def _descent(model: NetworkSettings) -> str:
    decay = "in inverse proportion to the patients" if model.weight_decay is None else f"{model.weight_decay:g}"
    rarity = ", adapted to the event rate" if model.adapt_to_rarity else ""
    return f"learning rate {model.learning_rate:g}, weight decay {decay}{rarity}"


def _network(results: Results, candidate: Candidate, model: NetworkSettings) -> Iterator[str]:
    strategy, guided = candidate.strategy, candidate.averaging == "guided"
    layers = f" with hidden layers of {', '.join(map(str, model.hidden))}" if model.hidden else ""
    layers += ", with batch normalisation," * model.batch_norm
    name = {"fedavg": "FedAvg", "fedprox": f"FedProx (mu {strategy.mu:g})", "fedbn": "FedBN"}[strategy.name]
    work = several(model.epochs, "epoch") if model.epochs else several(model.steps, "step")
    who = "every hospital" if strategy.fraction == 1 else f"a random {100 * strategy.fraction:g}% of the hospitals"
    how = "in coordinates whitened by the pooled curvature" if guided and model.is_linear else _descent(model)
    yield from _preprocessing(results, candidate)
    yield (
        f"A {model_name(results, model.name)}{layers} was trained "
        f"by {name} for up to {several(model.rounds, 'round')}. In a round, {who} took {work} of stochastic gradient "
        f"descent (batches of {model.batch_size}, {how}), and the weights were averaged by sample size."
    )
    if not guided:
        return
    corrected = "" if model.batch_norm else "Local steps were corrected by the pooled gradient. "
    yield f"{corrected}A round that raised the pooled training loss was undone, and the rate halved."
    chosen = "" if model.is_linear and model.weight_decay is not None else ", chosen by marginal likelihood"
    ridge = f"a ridge penalty of {results.ridge:.3g} on the standardised coefficients{chosen}"
    if model.is_linear:
        yield f"The regression had {ridge}."
    else:
        first = model_name(results, "logistic")
        yield f"The network's output was added to that of a {first} fitted first, with {ridge}."


def _training(results: Results, candidate: Candidate) -> Iterator[str]:
    model = candidate.model
    if candidate.features != "all":
        yield f"Only the {candidate.features} group of features was offered to the model."
    if results.selected:
        yield (
            f"The {several(len(results.selected), 'feature')} with the largest mean absolute SHAP value in boosted "
            "trees, over training patients only, were kept."
        )
    if isinstance(model, NetworkSettings):
        yield from _network(results, candidate, model)
    elif isinstance(model, GlmSettings):
        yield from regression_methods(results, model)
    elif isinstance(model, BoostSettings):
        yield (
            f"Up to {several(model.trees, 'round')} of gradient-boosted trees were grown on pooled histograms (depth "
            f"{model.max_depth}, learning rate {model.eta:g}, up to {model.max_bin} bins, minimum child weight "
            f"{model.min_child_weight:g}, lambda {model.reg_lambda:g}, gamma {model.gamma:g}, "
            f"{100 * model.subsample:g}% of patients and {100 * model.colsample_bytree:g}% of columns for each tree). "
            "Missing values were not imputed: each split learned which way to send them."
        )
    else:
        yield (
            f"Boosted trees ({model.trees:,} of depth {model.max_depth}, learning rate {model.eta:g}, shrinkage "
            f"{model.shrinkage:g}) were fitted to sums with added noise, on up to {model.max_bin} even bins over each "
            "number's declared range."
        )
    if not isinstance(model, GlmSettings) and results.study.number:
        yield "The loss was the squared error of the standardised outcome."
    if not isinstance(model, GlmSettings) and results.study.follow_up:
        source = "the noisy survey" if results.privacy else "the training patients, given the model"
        yield f"Hazards were proportional, over a baseline that is constant in bands of time and came from {source}."
    patience = model.early_stopping if isinstance(model, NetworkSettings | BoostSettings) else 0
    if patience and results.metrics["validation"].n != 0:
        yield f"Training was to stop after {several(patience, 'round')} without a lower validation loss."
    taken = several(results.rounds, "Newton step" if isinstance(model, GlmSettings) else "round")
    yield f"The final model has {several(results.predictors, 'predictor')}, and took {taken}."


def _judging(results: Results) -> Iterator[str]:
    source, settings = results.threshold_from, results.settings
    if source in ("train", "validation", "test"):
        yield (
            f"The threshold, {results.threshold:.3g}, was chosen on {PART_NAMES[source].lower()} patients for a "
            f"sensitivity of {100 * settings.sensitivity:g}%."
        )
    elif source:
        origin = "came with the saved model" if source == "saved model" else "was not fitted to these patients"
        yield f"The threshold, {results.threshold:.3g}, {origin}."
    yield from wording_for(results).methods()
    if results.cross_validation:
        kind = "Leave-one-hospital-out" if settings.folds == "hospitals" else f"{settings.folds}-fold"
        yield f"{kind} cross-validation repeated imputation, scaling and all that learns from outcomes in each fold."
    if results.explanation:
        yield "Importance is the mean absolute SHAP value, summed at the hospitals."


def _protection(results: Results) -> Iterator[str]:
    yield "Hospitals sent masked sums, and no patient's record."
    if results.unchecked:
        yield f"The run was not checked, since {' and '.join(results.unchecked)}. {TRUSTS_THE_COORDINATOR}"
    else:
        yield (
            f"The run was one that hospitals check{' on a real network' if results.simulated else ''}: each repeats "
            "the analysis on verified totals, and answers only the question that must come next."
        )
    if results.own_results:
        yield "All of them consented to the coordinator's seeing their own aggregates."
    if results.settings.min_cell > 1:
        yield f"Counts below {results.settings.min_cell}, and values that would reveal them, are not published."
    if privacy := results.privacy:
        yield (
            f"Training was differentially private, with epsilon {privacy.epsilon:.3g} and delta {privacy.delta:.3g}. "
            "The guarantee covers the training patients only. Validation and test patients are described and judged "
            "by exact masked sums, which it does not cover."
        )
    elif results.settings.candidates or results.settings.update:
        yield "Training was not differentially private."


def methods_section(results: Results) -> Section:
    candidate = results.settings.candidates.get(results.model)
    training = _training(results, candidate) if candidate else ()
    paragraphs = (
        (*_design(results), *update_methods(results), *training, *bootstrap_methods(results)),
        () if results.settings.describes else _judging(results),
        _protection(results),
    )
    return Section("Methods", [" ".join(sentences) for sentences in paragraphs])


def versions(results: Results) -> str:
    return ", ".join(f"{package} {version}" for package, version in results.versions.items())


def record_section(results: Results) -> Section:
    sent = results.traffic
    facts = {
        "Run": results.run,
        "Study hash": results.study.digest,
        "Seed": str(results.settings.seed),
        "Versions": versions(results),
        "Time in training": f"{results.timing.train_s:.1f} s",
        "Traffic in training": (
            f"{several(sent.round_trips, 'exchange')}; {size(sent.bytes_up).text} from the hospitals, "
            f"{size(sent.bytes_down).text} to them"
        ),
    }
    if results.settings.describes:
        del facts["Time in training"], facts["Traffic in training"]
    return Section(
        "Record", [Table("record", "What identifies this run", ["Item", "Value"], [*facts.items()], labels=2)]
    )
