"""Every format that is stored, and the steps that bring an earlier release's file up to this release's.

A format's version is one more than its number of steps. A change to a stored type, or to a study, settings or a saved
model inside one, adds a step to each format that holds it. Steps work on plain data, and are never changed afterwards.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from common.errors import ConsiliumError

Content = dict[str, Any]


@dataclass(frozen=True)
class Format:
    steps: tuple[Callable[[Content], None], ...] = ()
    """Each changes the content in place, from one version to the next."""

    @property
    def version(self) -> int:
        return 1 + len(self.steps)

    def check(self, path: Path, found: object) -> int:
        if not isinstance(found, int) or found < 1:
            raise ConsiliumError(f"{path} has the format {found!r}, which no release has written.")
        if found > self.version:
            raise ConsiliumError(
                f"{path} has format {found}, from a later release; this one reads up to {self.version}. "
                "Upgrade Consilium."
            )
        return found

    def upgraded(self, path: Path, content: Content) -> Content:
        for step in self.steps[self.check(path, content["format"]) - 1 :]:
            step(content)
        return content | {"format": self.version}

    def read[V: BaseModel](self, path: Path, kind: type[V]) -> V:
        """From JSON. The file itself stays as it is."""
        try:
            return kind.model_validate(self.upgraded(path, json.loads(path.read_bytes())))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ConsiliumError(f"{path} is damaged, or was not written by Consilium.") from error


def _only_keys_were_added(_: Content) -> None:
    """An earlier release then says "upgrade", and not "damaged"."""


def _averaging_was_plain(settings: Content) -> None:
    for candidate in settings["candidates"].values():
        candidate |= {"averaging": "plain", "preprocess": False}


def _columns_by_place(study: Content) -> list[Content]:
    """Every column of a study, as models of formats 1 and 2 numbered them."""
    features: list[tuple[str, Content]] = []
    for name, variable in study["variables"].items():
        if variable["type"] == "series":
            windows, summaries = study["time_series"]["windows"], study["time_series"]["summaries"]
            ends = [f"_{window}" for window in windows] if len(windows) > 1 else [""]
            features += [(f"{name}_{one}{end}", variable) for end in ends for one in variable["summaries"] or summaries]
        else:
            features.append((name, variable))
    return [
        {
            "name": name if level is None else f"{name}={variable['levels'][level]}",
            "feature": feature,
            "level": level,
            "numeric": variable["type"] in ("number", "series"),
        }
        for feature, (name, variable) in enumerate(features)
        for level in [*range(len(variable["levels"]))] or (None,)
    ]


def _places_became_a_design(saved: Content) -> None:
    model, every = saved["model"], _columns_by_place(saved["study"])
    terms = [dict(every[place]) for place in model.pop("columns")]
    if scaling := model.pop("scaling", None):
        fitted = {"centre": scaling["mean"], "scale": scaling["deviation"], "shape": scaling.get("shapes")}
    else:
        fitted = {"centre": model["forest"]["bins"].pop("origins", None)}
    for key, values in fitted.items():
        for term, value in zip(terms, values, strict=True) if values else ():
            term[key] = value
    model["design"] = {"terms": terms, "imputes": bool(scaling), "familiar": model.pop("familiar", [])}


MODEL = Format((_only_keys_were_added, _places_became_a_design))
RESULTS = Format((lambda results: _averaging_was_plain(results["settings"]),))
PROPOSAL = Format((lambda proposal: _averaging_was_plain(proposal["plan"]["settings"]), _only_keys_were_added))
APPROVALS = Format((_only_keys_were_added,))
LEDGER = Format((_only_keys_were_added,))
AUDIT_ENTRY = Format()
INVITATION = Format()
LAST_CHECK = Format()

# People write these, so their keys only ever grow.
STUDY = Format()
SITE = Format()
COORDINATOR = Format()
PUBLISHED_MODEL = Format()

CHECKPOINT = Format((_only_keys_were_added,) * 2)
"""An earlier one is recognised and left alone, but never resumed."""
