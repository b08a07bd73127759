"""A run's questions from first to last: describe the patients, train, judge and explain."""

from dataclasses import dataclass

from common.analysis.bootstrap import BOOTSTRAP, Bootstrapped, bootstrap
from common.analysis.description import Description, Studied, describe
from common.analysis.development import Development, develop
from common.analysis.evaluation.assessment import Assessment, assess, contenders_in
from common.analysis.explanation import Explained, explain
from common.analysis.federation import Exchange, Federation
from common.analysis.fitting import Fitted, Task
from common.analysis.overview import exclusions, overview_of, patients_by_hospital
from common.models.saved import SavedModel

JUDGING = "judging"


@dataclass(frozen=True)
class Analysis(Studied):
    development: Development
    assessment: Assessment
    explained: Explained | None
    bootstrapped: Bootstrapped | None = None

    @property
    def label(self) -> str:
        """Of the main model."""
        return next(iter(self.development.fitted))

    @property
    def main(self) -> Fitted:
        return self.development.fitted[self.label]

    def saved_model(self) -> SavedModel:
        return SavedModel.of(self.label, self.plan.study, self.assessment.thresholds[self.label], self.main.model)


def analyse(exchange: Exchange) -> Analysis | Description:
    """A function of the plan and the totals alone: no clock, no file, and no draw without a seed."""
    everyone, plan = Federation(exchange), exchange.plan
    overview = overview_of(everyone)
    if overview.drifting:  # Early, so that a long run can be stopped.
        exchange.warn(overview.drift_caution)
    if plan.settings.describes:
        return describe(everyone, overview)
    development = develop(everyone.trainers, overview)
    main = next(iter(development.fitted.values()))
    with exchange.stage(JUDGING):
        exchange.progress(JUDGING)
        models = {label: fitted.model for label, fitted in development.fitted.items()}
        assessment = assess(everyone, contenders_in(plan, models, development.before), overview)
        own, excluded, explained = patients_by_hospital(everyone, overview), exclusions(everyone), None
        if plan.settings.explain.patients:
            exchange.progress("explaining")
            explained = explain(everyone, overview, main)
    bootstrapped = None
    if plan.settings.bootstrap and development.prepared:
        with exchange.stage(BOOTSTRAP):
            task = Task(everyone.trainers, development.prepared, (), BOOTSTRAP)
            bootstrapped = bootstrap(task, main, assessment.main["train"], overview.grid)
    return Analysis(plan, overview, own, excluded, development, assessment, explained, bootstrapped)
