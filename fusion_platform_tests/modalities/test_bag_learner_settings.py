import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform_tests.support.bags import bag_study, synthetic_bags, write_h5
from fusion_platform_tests.support.running import results_of


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        ('"vote"', "unknown method 'vote'. Choose from mean, votes, .*finetune"),
        ('"finetune"', 'needs pixels, so kind = "slides"'),
        ('{ method = "histograms", learner = { method = "knn", k = 3 } }', r"slide\.learner\.learner: knn has no"),
        ('{ method = "histograms", selection = "best" }', r"slide\.learner\.selection: unknown method"),
    ],
)
def test_a_wrong_learner_is_refused_before_any_work(home, tmp_path, learner, message):
    with pytest.raises(FusionError, match=message):
        results_of(bag_study(tmp_path, learner, count=2))


@pytest.mark.parametrize(("unlabelled", "source"), [(9, "training"), (10, "reference")])
def test_histogram_limits_come_from_unlabelled_patients_where_there_are_enough(home, tmp_path, unlabelled, source):
    study = bag_study(tmp_path, '{ method = "histograms", learner = { method = "nested", sizes = [2] } }', count=24)
    for number, bag in enumerate(synthetic_bags(count=unlabelled, seed=1)[0]):
        bag[:, -1] += 100
        write_h5(tmp_path / "bags" / f"unlabelled{number}.h5", bag)
    run = results_of(study).run
    learner = run.trainers["slide"].for_serving(run.fold("slide", run.splits[0])).learner
    assert learner.choices()["limits"] == source
    assert (learner.lower_[-1] > 90) == (source == "reference")
