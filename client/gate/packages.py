"""The optional parts of a hospital's installation, and which of them a run needs. See docs/installing.md."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from common.errors import ConsiliumError

if TYPE_CHECKING:  # Every command imports this file, and the light ones must start at once.
    from common.protocol.plan import Plan

EXTRAS = {
    "trees": ("numba",),
    "private": ("opendp", "dp_accounting"),
    "networks": ("torch",),
    "shap": ("shap", "xgboost"),
    "database": ("sqlalchemy",),
    "readers": ("msgspec", "pyreadstat"),
}
"""What each lets a hospital import."""


def extras_for(plan: Plan) -> list[str]:
    settings = plan.settings
    given = {model.kind for model in (*plan.baselines.values(), *([plan.saved.model] if plan.saved else []))}
    main = next(iter(settings.candidates.values()), None)
    # Only the main model is explained, and a linear one needs no library for that.
    if main:
        alone = settings.model_copy(update={"candidates": {"main": main}})
        is_linear = not (alone.tree_models or alone.needs_torch)
    else:
        is_linear = not plan.saved or plan.saved.model.kind == "linear"
    ranks = any(one.top_k for one in settings.candidates.values())
    needed = {
        "trees": bool(settings.tree_models) or "trees" in given,
        "private": settings.private,
        "networks": settings.needs_torch or "network" in given,
        "shap": ranks or (settings.explain.patients > 0 and not is_linear),
    }
    return [extra for extra, is_needed in needed.items() if is_needed]


def _absence(what: str, extras: Iterable[str]) -> str:
    listed = " and ".join(f"`{extra}` ({', '.join(EXTRAS[extra])})" for extra in extras)
    return f"{what} needs {listed}, which this installation lacks. docs/installing.md says how to add an extra."


def require_packages(plan: Plan) -> None:
    """Without importing them, which takes seconds."""
    if absent := [extra for extra in extras_for(plan) if not all(map(find_spec, EXTRAS[extra]))]:
        can_skip = "shap" in absent and not any(one.top_k for one in plan.settings.candidates.values())
        raise ConsiliumError(
            _absence("This run", absent) + " A run with explain.patients=0 needs no `shap`." * can_skip
        )


@contextmanager
def naming_absent_extras() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if not (absent := [extra for extra, modules in EXTRAS.items() if error.name in modules]):
            raise
        raise ConsiliumError(_absence("This command", absent)) from None
