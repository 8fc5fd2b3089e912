"""The query count of a page does not grow with the number of hospitals, rounds or runs."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from studies.runs.services import launch_run

PATH_TEMPLATES = """
/ /hospitals/ /audit/ /studies/{s}/ /studies/{s}/hospitals/ /studies/{s}/curate/
/studies/{s}/images/ /studies/{s}/review/ /studies/{s}/harmonise/ /studies/{s}/freeze/
/datasets/{d}/ /datasets/{d}/launch/ /studies/{s}/runs/ /runs/{r}/ /api/v1/hospitals/
/api/v1/studies/ /api/v1/audit/ /api/v1/studies/{s}/images/ /api/v1/studies/{s}/runs/
/api/v1/studies/{s}/datasets/ /api/v1/runs/{r}/curves/ /api/v1/runs/{r}/results/
""".split()  # noqa: SIM905


def count_queries_by_path(client, run):
    def count_queries(path):
        assert client.get(path).status_code == 200, path
        with CaptureQueriesContext(connection) as queries:
            client.get(path)
        return len(queries)

    ids = {"s": run.dataset.study_id, "d": run.dataset_id, "r": run.pk}
    return {path: count_queries(path.format(**ids)) for path in PATH_TEMPLATES}


def test_query_counts_do_not_grow_with_study_size(federation, users, client):
    client.force_login(users.coordinator)
    east = federation.add_hospital("east")
    baseline_counts = count_queries_by_path(
        client, federation.complete_run(federation.launch_run(east, rounds=1))
    )

    run = federation.complete_run(
        federation.launch_run(east, federation.add_hospital("north"), rounds=3)
    )
    launch_run(dataset=run.dataset, actor=users.coordinator, rounds=1)
    scaled_counts = count_queries_by_path(client, run)

    assert {
        path: (baseline_counts[path], count)
        for path, count in scaled_counts.items()
        if count > baseline_counts[path]
    } == {}
