"""A hospital's summed absolute SHAP values. Patients' own values stay here (Nan et al., 3.3)."""

import numpy as np

from client.answers.scored import shared_model
from client.cohort import Cohort
from client.local.contributions import Contributions, contributions
from common.draws import draw
from common.files import write_csv
from common.protocol.questions.evaluation import Importance, ImportanceSums


def importance(cohort: Cohort, question: Importance) -> ImportanceSums:
    model, study, patients = shared_model(cohort, question.predictor), cohort.study, cohort.patients
    rows = cohort.rows(question.part)
    rows = rows[draw(patients.keys[rows], "explain", cohort.settings.seed) < question.sample]
    key = (Contributions, question.predictor, question.part, question.sample)
    explained = cohort.cached(key, lambda: contributions(model, study, patients.values, rows))
    absolute = np.abs(explained.values).sum(axis=0)
    if question.keep and len(rows):
        classes = study.kind.modelled_names
        ranking = model.design.by_importance(absolute / len(rows))
        lines = [(study.features[feature].name, *(absolute[feature] / len(rows)).tolist()) for feature in ranking]
        write_csv(cohort.folder / "ranking.csv", ("feature", *(f"mean_abs_shap_{name}" for name in classes)), lines)
        if cohort.site.draws_figures:
            from client.local.figures import draw_explanations

            draw_explanations(cohort.folder, study, patients.take(rows), explained, ranking)
    if cohort.plan.caps_importance:
        sizes, fewest = np.sort(np.abs(explained.values), axis=0), cohort.settings.min_cell
        absolute = np.minimum(sizes, sizes[-fewest] if len(rows) >= fewest else 0).sum(axis=0)
    return ImportanceSums(absolute, np.array(len(rows)))
