import numpy as np
import pytest

from client.data.patients import Patients
from client.split import split_patients
from common.errors import ConsiliumError
from simulation.partition import Distribution, partition
from simulation.runtimes import hospital_folder

KEYS = np.arange(4000, dtype=np.uint64) // 2  # Every person has two rows.
SITES = np.repeat(list("ABCDE"), [200, 1600, 1000, 800, 400]).astype(object)
PATIENTS = Patients(np.arange(4000), KEYS, np.zeros((4000, 1)), (KEYS % 5 == 0).astype(np.int16), SITES)


def spread(name, sites=None, test_sites=0, **options):
    return partition(PATIENTS, Distribution(name=name, **options), sites, test_sites, seed=0)


def test_real_takes_the_largest_to_train_and_the_next_to_test():
    assert spread("auto", 2, 2).roles == {"B": "train", "C": "train", "D": "test", "E": "test"}


def test_iid_gives_equal_class_shares_at_the_stated_sizes():
    hospitals = spread("iid", shares=(65, 35)).hospitals.values()
    assert [(len(one), one.outcome.mean()) for one in hospitals] == [(2600, 0.2), (1400, 0.2)]


def test_non_iid_skews_labels_and_sizes_and_keeps_each_person_whole():
    hospitals = list(spread("non_iid", 8, alpha=0.1).hospitals.values())
    assert np.ptp([one.outcome.mean() for one in hospitals]) > 0.4
    assert 20 <= min(map(len, hospitals)) < max(map(len, hospitals)) / 10
    assert sorted(np.concatenate([one.ids for one in hospitals])) == list(range(4000))
    assert sum(len(set(one.keys)) for one in hospitals) == 2000


def test_every_distribution_has_the_same_training_patients_and_whole_test_hospitals():
    for name in ("real", "iid", "non_iid"):
        found = spread(name, 3, 1)
        ids = {
            role: np.concatenate([one.ids for key, one in found.hospitals.items() if found.roles[key] == role])
            for role in ("train", "test")
        }
        assert (set(SITES[ids["train"]]), len(ids["train"]), list(ids["test"])) == (
            set("BCD"),
            3400,
            list(range(3600, 4000)),
        )


def test_the_split_has_the_stated_shares_and_keeps_each_person_on_one_side():
    parts = split_patients(PATIENTS, 0, 0.1, 0.2)
    assert np.bincount(parts) / 4000 == pytest.approx([0.7, 0.1, 0.2], abs=0.025)
    assert np.array_equal(parts[::2], parts[1::2]) and not np.array_equal(parts, split_patients(PATIENTS, 1, 0.1, 0.2))


@pytest.mark.parametrize(("arguments", "message"), [(("real", 4, 2), "has 5 hospitals"), (("iid", 501), "at most 500")])
def test_an_impossible_spread_is_refused(arguments, message):
    with pytest.raises(ConsiliumError, match=message):
        spread(*arguments)


@pytest.mark.parametrize("name", ["..", "../../x", "/etc", "a/b"])
def test_a_hospitals_name_cannot_steer_its_folder(tmp_path, name):
    assert hospital_folder(tmp_path, name).resolve().parent == tmp_path.resolve() / "hospitals"
