"""Four hospitals that keep their patients in four ways."""

import numpy as np
import yaml

from common.models.saved import SavedModel
from common.protocol.policy import Policy
from tests.client.data.sources import STUDY, WRITERS, as_clean_table, people
from tests.network.deployment import Deployment

NAMES = ("csv", "omop", "fhir", "redcap")


def test_csv_omop_fhir_and_redcap_give_the_model_of_the_clean_tables(tmp_path):
    (study := tmp_path / "study.yaml").write_text(yaml.safe_dump(STUDY, sort_keys=False))
    risks, arguments = [], [f"study={study}", "model=glm"]
    with Deployment(tmp_path, NAMES, Policy(), approved=False) as deployment:
        hospitals = [deployment.hospital(name) for name in NAMES]
        for writers in (WRITERS, dict.fromkeys(NAMES, as_clean_table)):
            for place, name in enumerate(NAMES):
                patients = list(people(150, 1000 * place + 1))
                deployment.edit_site(name, data=writers[name](patients, deployment.network / name))
            deployment.approve(*arguments)
            deployment.coordinator(out := deployment.new_out(), *arguments).ends()
            saved, values = SavedModel.read(out / "model"), np.array([one["truth"][:-1] for one in patients], float)
            risks.append(saved.model.probabilities(saved.study.kind, values, np.arange(len(values))))
        assert all(hospital.running for hospital in hospitals)
    assert risks[0][:, 1].std() > 0.1 and np.abs(risks[0] - risks[1]).max() < 1e-5
