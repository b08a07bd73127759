"""The pages that a security officer relies on leave nothing out."""

import re

from client.site import SiteFile
from common.privacy.lanes import MAX_HOSPITALS
from common.protocol.policy import Policy, Reason
from common.protocol.questions.kinds import DECLARED, Sum
from common.protocol.wire import MAX_MESSAGE
from tests.support import ROOT


def section(page, heading):
    return (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def rows(text):
    """A table's first two columns, for the rows that start with a name."""
    return dict(re.findall(r"^\| `(\w+)` \|([^|]*)\|", text, re.MULTILINE))


def test_the_privacy_page_lists_every_question_as_clear_or_masked_and_every_refusal():
    clear, masked = section("privacy.md", "What leaves").split("These are masked")
    declared = {name: kind for name, kind in DECLARED.items() if kind.__module__.startswith("common.")}
    assert set(rows(masked)) == {name for name, kind in declared.items() if issubclass(kind, Sum)}
    assert set(rows(clear)) == set(declared) - set(rows(masked))
    assert set(re.findall(r"`(\w+)`", masked.split("A refusal is")[1])) == set(Reason)


def test_the_privacy_page_gives_every_policy_key_with_its_default():
    written = {key: default.strip() for key, default in rows(section("privacy.md", "Policy")).items()}
    assert set(written) == set(Policy.model_fields) and Policy.model_validate(written) == Policy()


def test_the_deployment_page_gives_every_site_key_and_the_limits():
    assert set(rows(section("deployment.md", "site.yaml"))) == set(SiteFile.model_fields)
    limits = section("deployment.md", "Limits")
    assert f"| {MAX_HOSPITALS}." in limits and f"| {MAX_MESSAGE >> 20} MiB" in limits
