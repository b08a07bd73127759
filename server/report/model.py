"""What the model learned: its training, its odds ratios, and what drives its predictions."""

from common.models.design import Shape
from server.report import curves
from server.report.canvas import Plot
from server.report.lines import line_plot
from server.report.measures import PART_NAMES
from server.report.odds_ratios import odds_ratios
from server.report.page import Section
from server.report.patients import with_unit
from server.report.regression import effect_blocks, equation_blocks
from server.report.rows import Bars, bar_plot
from server.report.tables import Row, Table, count, number
from server.results import Explanation, Results

_FEATURES_DRAWN = 20


def _enters_as(shape: Shape) -> str:
    if shape.pole is None:
        return "x"
    pole = f"{abs(shape.pole):.15g}"
    if shape.pole > shape.high:
        return f"log({shape.pole:.15g} - x)"
    return f"log(x {'-' if shape.pole > 0 else '+'} {pole})" if shape.pole else "log(x)"


def _preprocessing(results: Results) -> Table | None:
    rows: list[Row] = [
        [with_unit(results, name), _enters_as(one), number(one.low, form=",.15g"), number(one.high, form=",.15g")]
        for name, forms in results.shapes.items()
        for one in forms
    ]
    header = ["Variable", "Enters the model as", "Lower bound", "Upper bound"]
    note = "A value beyond a bound counts as that bound, also in prediction. A variable may enter in several forms."
    return Table("preprocessing", "How each number is prepared", header, rows, note, 2) if rows else None


def model_section(results: Results) -> Section:
    selected = f"The features that were selected, the most important first: {', '.join(results.selected)}."
    loss = line_plot("loss", "The loss during training. Lower is better.", [curves.loss_panel("Loss", results.losses)])
    regression = [*effect_blocks(results), *odds_ratios(results), *equation_blocks(results)]
    blocks = [selected if results.selected else None, *regression, _preprocessing(results), loss]
    return Section("The model", blocks)


def importance_plot(name: str, explanation: Explanation, scale: str = "log-odds") -> Plot | None:
    top = dict(list(explanation.importance.items())[:_FEATURES_DRAWN])
    caption = (
        f"How far each feature moves a prediction, on average, in {'a sample of ' if explanation.sampled else ''}"
        f"{PART_NAMES[explanation.part].lower()} patients: the top {len(top)} of {len(explanation.importance)}. "
        "This describes the model, and is no evidence of cause."
    )
    return bar_plot(
        name, caption, [Bars("Pooled importance", f"Mean absolute SHAP value ({scale})", top)], explanation.classes
    )


def agreement_table(explanation: Explanation) -> Table | None:
    rows: list[Row] = [
        [
            name,
            ", ".join(explanation.by_hospital[name][:3]),
            number(one.correlation),
            number(one.overlap, form=".0%"),
        ]
        for name, one in explanation.with_pooled.items()
    ]
    if between := explanation.between_hospitals:
        rows.append(
            ["Mean of pairs of hospitals", "", number(between.correlation), number(between.overlap, form=".0%")]
        )
    header = ["Hospital", "Its first three features", "Rank correlation", f"Top {explanation.top} in common"]
    note = "Each hospital's ranking against the pooled one. The correlation is Spearman's, and 1 is the same order."
    return Table("agreement", "Do the hospitals rank the features alike?", header, rows, note, 2) if rows else None


def explanation_section(results: Results) -> Section:
    if not (found := results.explanation):
        return Section("Explanations")
    rows: list[Row] = [
        [feature, count(rank), *(number(mean, form=".4f") for mean in means)]
        for rank, (feature, means) in enumerate(found.importance.items(), start=1)
    ]
    header = ["Feature", "Rank", *map(results.study.class_title, found.classes)]
    return Section(
        "Explanations",
        [
            importance_plot("importance", found, results.study.fitted.scale),
            agreement_table(found),
            Table("importance", "Mean absolute SHAP value of every feature", header, rows),
            "Figures that show single patients (beeswarm, dependence and waterfall plots) stay at each hospital.",
        ],
    )
