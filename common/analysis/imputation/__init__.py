"""Multiple imputation by chained equations over all the hospitals."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np

from common.analysis.estimates import Chained
from common.analysis.fitting import Task
from common.analysis.imputation.chains import Sampler
from common.analysis.imputation.covariance import closeness, imputer_from
from common.analysis.imputation.equations import chain_table, has_gaps, incomplete, plan_equations
from common.analysis.imputation.supports import imputables
from common.analysis.quantiles import Cells
from common.models.baseline import Baseline
from common.models.design import Design
from common.models.imputer import Imputer
from common.protocol.questions.imputation import IMPUTATION, CodedProducts, Imputation, LastPass

_CYCLES_IN_A_FOLD, _CYCLES_IN_A_SAMPLE = 5, 2


class Imputed(NamedTuple):
    chained: Chained
    imputer: Imputer
    """For prediction, and so without the outcome."""


def _sampler(
    task: Task, design: Design, baseline: Baseline | None, cells: Callable[[], Mapping[int, Cells]], count: int
) -> tuple[Sampler, Callable[[], Chained]] | None:
    """With the function that runs it."""
    if task.precedent and task.precedent.estimates:
        if not (main := task.precedent.estimates.chained):
            return None
        sampler = Sampler.after(task, main, count, resampled=False)
        return sampler, lambda: sampler.go_on(_CYCLES_IN_A_FOLD)
    if not any(has_gaps(task, feature) for feature in design.features):
        return None
    variables = imputables(task, design, cells())
    if not incomplete(task, supports := [one.support for one in variables]):
        return None
    table = chain_table(task, design, supports, baseline)
    sizes = cache(lambda: closeness(task, table))

    def closest(variable: int) -> list[int]:
        return [other for other in np.argsort(-sizes()[variable], kind="stable").tolist() if other != variable]

    planned = plan_equations(task, design, variables, table, closest)
    equations = tuple(one.equation for one in planned)
    job = Imputation(name=task.name, table=table, equations=equations, chains=count, resampled=False, passes=())
    sampler = Sampler.starting(task, job, planned)
    return sampler, lambda: sampler.settle(planned)


@contextmanager
def imputing(
    task: Task, design: Design, baseline: Baseline | None, cells: Callable[[], Mapping[int, Cells]], count: int
) -> Iterator[Imputed | None]:
    """Within it, hospitals hold `count` imputations of the training patients; unless there is nothing to impute."""
    if not count or not (found := _sampler(task, design, baseline, cells, count)):
        yield None
        return
    sampler, run = found
    with task.federation.sharing(IMPUTATION, sampler.job):
        chained = run()
        sums = task.federation.total(CodedProducts(last=sampler.unsent()))
        yield Imputed(chained, imputer_from(task, chained.job.table.supports, sums))


@contextmanager
def imputing_samples(task: Task, main: Chained | None, samples: int) -> Iterator[LastPass | None]:
    """Within it, hospitals hold one imputation for each bootstrap sample, from equations fitted to that sample.

    The last pass must ride on the next question.
    """
    if main is None:
        yield None
        return
    sampler = Sampler.after(task, main, samples, resampled=True)
    with task.federation.sharing(IMPUTATION, sampler.job):
        sampler.go_on(_CYCLES_IN_A_SAMPLE)
        yield sampler.unsent()
