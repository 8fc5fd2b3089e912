from training.evaluation.disclosure import DisclosurePolicy, Observation, list_safe_metrics


def build_scored_set(label_by_patient):
    return {
        Observation(f"image-{patient}", label, label >= 4): f"patient-{patient}"
        for patient, label in label_by_patient.items()
    }


def test_relabelled_patients_do_not_make_a_metric_safe():
    earlier = dict(enumerate([4] * 10 + [1] * 10))
    current = earlier | {0: 5, 1: 5, 2: 5, 3: 5}
    del current[4]
    arguments = [build_scored_set(earlier)], DisclosurePolicy(5)
    assert list_safe_metrics(build_scored_set(current), *arguments) == set()
    for patient in range(10, 15):
        del current[patient]
    assert list_safe_metrics(build_scored_set(current), *arguments) == {"specificity"}
