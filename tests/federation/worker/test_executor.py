import threading
from uuid import uuid4

from federation.worker.executor import SerialJobExecutor


def test_busy_executor_queues_jobs_without_blocking_and_runs_each_once_in_order():
    first, second, third = uuid4(), uuid4(), uuid4()
    started, release, executed_jobs = threading.Event(), threading.Event(), []

    def run_job(job):
        started.set()
        release.wait(10)
        executed_jobs.append(job)
        if job == second:
            raise RuntimeError("This error must not prevent the later jobs.")

    executor = SerialJobExecutor(run_job)
    thread = threading.Thread(target=executor.submit_job, args=[first])
    thread.start()
    started.wait(10)
    for job in (second, third, second):
        executor.submit_job(job)
    assert executed_jobs == []
    release.set()
    thread.join()
    assert executed_jobs == [first, second, third]
