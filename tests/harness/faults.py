"""Inject process kills and network partitions at seeded times, and compare the runs' results."""

import os
import random
import re
import signal
import time
from dataclasses import dataclass, field

from tests.harness.waiting import wait_until

# The pattern that matches the command line of each child process of the hub.
CHILD_PROCESS_PATTERNS = {
    "web": "web_server",
    "celery": "celery_worker",
    "redis": "redis-server|valkey",
}
FAULT_TYPES = ("worker", *CHILD_PROCESS_PATTERNS, "whole hub", "silent cut", "reset")
# A fault is injected only while more rounds than this remain, so that recovery is measurable.
MIN_REMAINING_ROUNDS = 3


@dataclass
class FaultReport:
    run_count: int = 0
    mismatched_run_ids: list = field(default_factory=list)
    recoveries: list = field(default_factory=list)
    """Each fault's type, and the seconds from its end until a full new round had completed."""


class FaultInjector:
    def __init__(self, consortium, *, seed, max_partition_seconds, postgres=None):
        self.consortium = consortium
        self.postgres = postgres
        self.max_partition_seconds = max_partition_seconds
        self.random = random.Random(seed)
        self.fault_types = list(FAULT_TYPES)
        if postgres:
            self.fault_types.append("postgresql")

    def launch_runs_with_faults(self, fault_types, *, round_count):
        """Launch runs until all `fault_types` are injected, and return a `FaultReport`.

        Each run is compared with an initial run that has no faults.
        """
        report = FaultReport()
        pending_faults = list(fault_types)
        round_limit = round_count - MIN_REMAINING_ROUNDS
        expected = self._fetch_run_result(self.consortium.launch_run(rounds=round_count))
        while pending_faults:
            run_id = self.consortium.launch_run(rounds=round_count)
            while pending_faults and self._count_completed_rounds(run_id) < round_limit:
                time.sleep(self.random.uniform(0, 0.6))
                fault_type = pending_faults.pop()
                self.inject_fault(fault_type)
                report.recoveries.append((fault_type, self._measure_recovery_seconds(run_id)))
            report.run_count += 1
            if self._fetch_run_result(run_id) != expected:
                report.mismatched_run_ids.append(run_id)
        return report

    def inject_fault(self, fault_type):
        """Inject `fault_type` and return once the restart begins, so startup counts as recovery."""
        consortium = self.consortium
        outage_seconds = self.random.uniform(0, 1.5)
        if fault_type == "worker":
            name = self.random.choice(sorted(consortium.workers))
            consortium.workers[name].kill()
            time.sleep(outage_seconds)
            consortium.start_worker(name)
        elif fault_type == "whole hub":
            consortium.hub.kill()
            time.sleep(outage_seconds + 0.2)
            consortium.start_hub(wait=False)
        elif fault_type == "postgresql":
            self.postgres.stop_server_immediately()
            time.sleep(outage_seconds)
            self.postgres.start_server()
        elif fault_type in CHILD_PROCESS_PATTERNS:
            os.kill(wait_until(lambda: self._find_child_pid(fault_type)), signal.SIGKILL)
        else:
            for relay in consortium.relays:
                relay.start_partition(silently=fault_type == "silent cut")
            time.sleep(self.random.uniform(0.5, self.max_partition_seconds))
            for relay in consortium.relays:
                relay.end_partition()

    def _find_child_pid(self, fault_type):
        for pid, command in self.consortium.hub.list_children().items():
            if re.search(CHILD_PROCESS_PATTERNS[fault_type], command):
                return pid
        return None

    def _measure_recovery_seconds(self, run_id):
        start_time = time.monotonic()
        initial_count = self._count_completed_rounds(run_id)
        self.consortium.wait_for_run(
            run_id,
            lambda run: run["rounds_completed"] > initial_count + 1 or run["state"] == "completed",
            timeout=120,
        )
        return time.monotonic() - start_time

    def _count_completed_rounds(self, run_id):
        return self.consortium.get_json(f"runs/{run_id}/")["rounds_completed"]

    def _fetch_run_result(self, run_id):
        """Return the best model and loss curves of `run_id`, which depend on every round."""
        model_bytes = self.consortium.download_model(run_id)
        return model_bytes, self.consortium.get_json(f"runs/{run_id}/curves/")
