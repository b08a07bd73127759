"""`python -m client approve`: what a proposed study would read and reveal, in plain words."""

import sys
from collections.abc import Iterator
from pathlib import Path

from client.commands.check import check_site
from client.gate.approval import PROPOSAL_FILE, Approval, Proposal, read_approvals, record
from client.gate.packages import require_packages
from client.site import Site
from common import formats
from common.addresses import check_hospital_name
from common.command import printable
from common.errors import ConsiliumError
from common.models.limits import check_run_size
from common.protocol.certificates import check_issued, from_text, name_of, roster_fingerprint
from common.protocol.plan import TRUSTS_THE_COORDINATOR, Plan
from common.protocol.policy import EXPLANATIONS, Policy
from common.protocol.safe_bounds import most_seeds, require_safe_bounds
from common.settings import MAX_BIN, GlmSettings, NetworkSettings

_USUAL_DEPTH, _USUAL_RUNS = 6, 10


def _reads(plan: Plan, patients: int) -> Iterator[str]:
    study = plan.study
    yield f"Study {study.name} (SHA-256 {study.digest})"
    yield from study.description.splitlines()
    yield f"\nIt reads, for {patients:,} of this hospital's patients:"
    form = "a number" if study.outcome.type == "number" else "one of"
    yield f"  the outcome, as {form}: {', '.join(study.classes)}{'; and its time' * bool(study.outcome.time)}"
    for name, variable in study.all_variables.items():
        source = f"worked out as {variable.when}" if variable.when else variable.from_events or variable.type
        use = ", only to select patients or find the outcome" if name not in study.variables else ""
        yield f"  {name} ({source}{use})"
    if study.index:
        which = "the first" if study.index.first else "each"
        yield f"  its patients are those with {study.index.code_set}, and days count from {which}"
    yield from (f"  {name} is {codes}" for name, codes in study.code_sets.items())
    yield from (f"  it includes only patients with {rule}" for rule in study.include.values())
    yield from (f"  it leaves out patients with {rule}" for rule in study.exclude.values())
    yield from (f"  it reports on the subgroup {name}: {rule}" for name, rule in study.subgroups.items())


def _fits(plan: Plan) -> Iterator[str]:
    settings = plan.settings
    if plan.saved:
        yield f"\nIt judges a saved model ({plan.saved.label}, SHA-256 {plan.saved.digest()})."
        yield "Confirm that digest with whoever trained it. A model made for the purpose could point to a patient."
        yield from [f"It updates that model on the training patients (update={settings.update})."] * bool(
            settings.update
        )
    if settings.describes:
        yield "\nIt trains no model. It describes the patients, and how far the hospitals differ, without naming any."
    if settings.candidates:
        yield "\nIt trains:"
    for label, one in settings.candidates.items():
        values = one.model.model_dump(exclude={"name"}) | {"features": one.features, "top_k": one.top_k}
        if isinstance(one.model, NetworkSettings):
            values |= {"averaging": one.averaging, "strategy": one.strategy.name, "fraction": one.strategy.fraction}
        if isinstance(one.model, GlmSettings):
            values |= {"imputation": one.imputation, "imputations": one.imputations}
        listed = ", ".join(f"{key}={value}" for key, value in values.items() if value not in (None, ()))
        yield f"  {label}: {one.model.name}, with {listed}"
        if one.formula:
            yield f"    and the formula {' '.join(plan.study.formulas[one.formula].split())}"
    if settings.local_baselines:
        yield "  the first of them again, at each hospital alone"
    if settings.describes:
        return
    uses = settings.model_dump(include={"min_cell", "threshold", "sensitivity", "bootstrap"})
    listed = ", ".join(f"{key}={value}" for key, value in uses.items() if value is not None)
    yield f"Its other settings are {listed} and explain.patients={settings.explain.patients}."
    yield from (
        f"It compares with the score {one.label}, of {len(one.items)} items." for one in plan.study.scores.values()
    )


def _roster(plan: Plan, approval: Approval, site: Site) -> Iterator[str]:
    def keys(one: Approval) -> dict[str, str]:
        return {name: key for name, (_, key) in one.scope.roster.items()}

    yield "\nWith these hospitals and keys:"
    yield from (f"  {name}, to {role}: {key}" for name, (role, key) in approval.scope.roster.items())
    certificates = [from_text(member.certificate) for member in plan.roster.values()]
    yield f"The roster's fingerprint is {roster_fingerprint(site.identity.authority, certificates)}."
    if any(keys(one) == keys(approval) for one in read_approvals(site.folder)):
        yield "You have approved this very roster before."
    else:
        yield "Before you approve, make sure that each of them sees the same: by phone, not through the coordinator."


def _who_sees_what(plan: Plan, approval: Approval) -> Iterator[str]:
    yield "\nThe coordinator learns sums over the training hospitals, and over all of them:"
    of_models = ", its quantiles, any life tables"
    of_models += "" if plan.settings.describes else ", model updates, errors and SHAP totals"
    yield f"counts, means, the spread of each number{of_models}."
    if not approval.exact:
        yield "Of training patients it learns only sums with noise added."
    if unchecked := plan.why_unchecked():
        yield f"\nWarning: this hospital cannot check this run, since {' and '.join(unchecked)}."
        yield TRUSTS_THE_COORDINATOR
        yield "The other hospitals see what the coordinator works out from those sums, but not the sums."
    else:
        yield "Every hospital above sees those sums too, and can subtract its own share. With them this hospital checks"
        yield "the run: it answers only the question that the approved analysis asks next."
        yield "(`python -m client` does so. A stock SuperNode cannot, and would trust the coordinator with rows.)"
    if not plan.settings.describes:
        yield "The coordinator and every hospital get the model, which itself says something about its patients."


def _terms(plan: Plan, approval: Approval, policy: Policy) -> Iterator[str]:
    yield "\nThis hospital's policy, from site.yaml:"
    yield f"  min_sites: {policy.min_sites}. No sum covers fewer hospitals, this one included."
    yield f"  min_cell: {policy.min_cell}. No published count, and no sum of values, has fewer pooled patients."
    yield "    Whoever sees the sums does see smaller counts."
    yield "  own_results: " + (
        "yes. If all agree, the coordinator also learns this hospital's own aggregates, however few its patients."
        if policy.own_results
        else "no. The coordinator never learns this hospital's own aggregates."
    )
    yield "  tree_histograms: " + (
        "yes. It releases exact histograms, from which a coordinator can piece together some patients' binned "
        "values and outcomes."
        if policy.tree_histograms
        else "no. It refuses model=xgboost, whose exact histograms can give single patients away."
    )
    yield f"  max_epsilon: {policy.max_epsilon:g}. The differential-privacy budget for all private_trees runs together."
    split, (first, last) = approval.scope.split, approval.seeds
    seeds = f"seed {first}" if first == last else f"seeds {first} to {last}"
    shares = (
        f"by the column {split.column!r}"
        if split.column
        else f"{split.validation:.0%} validation, {split.test:.0%} test"
    )
    yield f"\nThe approval covers {approval.runs} runs of this study with these models and settings,"
    yield f"this roster, today's data, {seeds},"
    yield f"the split ({shares}), cross-validation folds ({approval.folds or 'none'}),"
    if plan.settings.tree_models:
        yield f"trees up to depth {approval.max_depth} with up to {approval.max_bin} bins,"
    yield "and nothing else."


def _changes(approval: Approval, earlier: tuple[Approval, ...]) -> Iterator[str]:
    same = [one for one in earlier if one.scope.study == approval.scope.study or one.study_name == approval.study_name]
    changed = {
        "roster": any(one.scope.roster != approval.scope.roster for one in same),
        "data": any(one.data != approval.data for one in same),
        "split": any(one.scope.split != approval.scope.split for one in same),
    }
    if any(changed.values()):
        yield (
            f"\nWarning: you approved this study before with other {' and '.join(k for k in changed if changed[k])}. "
            "Two runs can be subtracted, which shows the hospital or the patients by which they differ."
        )
    if any(one.settings is None for one in same):
        yield "\nYour approval under an earlier release has lapsed, since it did not fix the models."
    seeds = {seed for one in (approval, *same) for seed in one.seeds}
    if len(seeds) > 1 and not approval.exact and not approval.scope.split.column:
        yield (
            "\nWarning: under another seed, some training patients validate or test, and exact sums over them are "
            "released. Differential privacy does not cover those. Approve one seed, or ask for a fixed split.column."
        )


def approve(
    folder: Path,
    seeds: tuple[int, int] | None,
    max_depth: int | None,
    max_bin: int | None,
    *,
    confirmed: bool,
    runs: int | None = None,
) -> None:
    site = Site.at(folder)
    if not (folder / PROPOSAL_FILE).exists():
        raise ConsiliumError(
            f"No study awaits approval. A proposal arrives once the coordinator has started a run, and "
            f"`python -m client --site {folder.name}` and every other hospital are connected."
        )
    plan = formats.PROPOSAL.read(folder / PROPOSAL_FILE, Proposal).plan
    check_run_size(plan.study, plan.settings)
    require_safe_bounds(plan.study, plan.settings, plan.saved)
    for name, member in plan.roster.items():
        check_hospital_name(name)
        check_issued(certificate := from_text(member.certificate), site.identity.authority)
        if name_of(certificate) != name or (name == site.name) != (
            certificate.public_key() == site.identity.key.public_key()
        ):
            raise ConsiliumError(f"The proposal gives {name} a key that is not its own. Do not approve it.")
    require_packages(plan)
    patients = check_site(folder, plan.study, plan.settings.split.column)
    needed = Approval.of(plan, patients.fingerprint())
    first, last = seeds or needed.seeds
    if last - first >= (most := most_seeds(plan.settings, len(patients))):
        raise ConsiliumError(
            f"Approve at most {most} seeds. Each splits the patients anew, and many splits give their values away."
        )
    widened = {
        "seeds": (first, last),
        "runs": runs or _USUAL_RUNS + last - first,
        "max_depth": max(needed.max_depth, _USUAL_DEPTH) if max_depth is None else max_depth,
        "max_bin": MAX_BIN if max_bin is None else max_bin,
    }
    approval, policy = needed.model_copy(update=widened), site.policy()
    lines = [
        "",
        *_reads(plan, len(patients)),
        *_fits(plan),
        *_roster(plan, approval, site),
        *_who_sees_what(plan, approval),
        *_terms(plan, approval, policy),
        *_changes(approval, read_approvals(folder)),
    ]
    if plan.settings.private:
        from client.gate import budget

        lines.append(f"\n{budget.describe(folder, policy)}")
    if not approval.covers(needed):
        lines.append("\nNote: the run that was proposed is outside these seeds or ceilings, and will still be refused.")
    if objection := policy.objection(plan):
        explanation = EXPLANATIONS[objection].format(site=site.name)
        lines.append(f"\nNote: this hospital will still refuse the run that was proposed: {explanation}")
    print(printable("\n".join(lines)))
    if not confirmed:
        print("\nApprove? Type yes: ", end="", flush=True)
        if sys.stdin.readline().strip().lower() != "yes":
            raise ConsiliumError("Not approved. Answer yes at the prompt, or pass --yes.")
    record(folder, approval)
    print("\nApproved. If the coordinator is waiting with this very run, it starts once all have.")
