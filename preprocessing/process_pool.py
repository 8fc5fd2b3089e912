"""A process pool with one file per worker at a time, so that a crash affects only that file."""

import faulthandler
import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from preprocessing.reasons import Unreadable
from preprocessing.result import PipelineResult
from preprocessing.settings import Settings

FILE_TIMEOUT_SECONDS = 60.0


class ProcessPool:
    """Worker processes that, unlike a standard pool, map each crash to its input file."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle_workers: list[_WorkerProcess] = []
        self._file_index_by_worker: dict[_WorkerProcess, int] = {}

    def start_workers(self, worker_count: int) -> None:
        self._idle_workers.extend(_WorkerProcess(self._settings) for _ in range(worker_count))
        for worker in self._idle_workers[len(self._idle_workers) - worker_count :]:
            worker.wait_until_ready()

    @property
    def has_idle_worker(self) -> bool:
        return bool(self._idle_workers)

    def submit_file(self, file_index: int, path: Path) -> None:
        if not self._idle_workers[-1].is_alive:
            self._idle_workers.pop().kill_process()
            self.start_workers(1)
        worker = self._idle_workers.pop()
        self._file_index_by_worker[worker] = file_index
        with suppress(OSError):  # `collect_results` detects a worker that has just died.
            worker.connection.send(path)

    def collect_results(self) -> dict[int, PipelineResult]:
        """Wait for at least one result, and return the available results by file index."""
        ready_connections = wait([worker.connection for worker in self._file_index_by_worker])
        finished_workers = [
            worker
            for worker in self._file_index_by_worker
            if worker.connection in ready_connections
        ]
        self._idle_workers += finished_workers
        return {
            self._file_index_by_worker.pop(worker): worker.receive_result()
            for worker in finished_workers
        }

    def close(self) -> None:
        for worker in (*self._idle_workers, *self._file_index_by_worker):
            worker.kill_process()


class _WorkerProcess:
    def __init__(self, settings: Settings) -> None:
        # Spawn, not fork: the parent may have threads that hold torch's locks.
        context = multiprocessing.get_context("spawn")
        self.connection, worker_connection = context.Pipe()
        arguments = worker_connection, settings, FILE_TIMEOUT_SECONDS
        self._process = context.Process(target=_run_worker, args=arguments, daemon=True)
        self._process.start()
        worker_connection.close()

    def wait_until_ready(self) -> None:
        """Raise `RuntimeError` if start-up fails, rather than report a crash for every file."""
        try:
            self.connection.recv()
        except (EOFError, OSError) as error:
            raise RuntimeError(
                "A preprocessing process could not start. In a script, call process_many under "
                "'if __name__ == \"__main__\":'."
            ) from error

    @property
    def is_alive(self) -> bool:
        return not self.connection.closed and self._process.is_alive()

    def receive_result(self) -> PipelineResult:
        try:
            result: PipelineResult = self.connection.recv()
        except EOFError, OSError:
            self.kill_process()
            return PipelineResult.from_failure(
                Unreadable.DECODER_CRASHED,
                "The decoder crashed or hung on this file; export the image again, uncompressed.",
            )
        return result

    def kill_process(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


def _run_worker(connection: Connection, settings: Settings, timeout_seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process handles SIGINT.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # Import only in the workers, to avoid the import time in the parent process.
    import cv2

    from preprocessing.pipeline import process

    cv2.setNumThreads(1)
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    with suppress(EOFError, ConnectionError):  # The parent process has exited.
        connection.send(None)
        while True:
            path = connection.recv()
            # This watchdog fires even while a decoder holds the GIL.
            faulthandler.dump_traceback_later(timeout_seconds, exit=True, file=null_descriptor)
            result = process(path, settings)
            faulthandler.cancel_dump_traceback_later()
            connection.send(result)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
