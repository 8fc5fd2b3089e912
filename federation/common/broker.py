"""The Celery configuration of the hub and the worker. A worker needs only Redis's BRPOP."""

from typing import Any

from kombu.entity import Exchange, Queue
from kombu.transport.redis import QoS


def build_queue(name: str) -> Queue:
    """Return a queue that maps to the Redis list `name`, without an exchange or bindings."""
    return Queue(name, Exchange(""), routing_key=name, no_declare=True)


def build_celery_settings(*, url: str, queue: str, **transport_options: int) -> dict[str, Any]:
    return {
        "broker_url": url,
        "broker_transport_options": {
            "ack_emulation": False,
            "priority_steps": [0],
            "socket_connect_timeout": 3,
            "socket_timeout": 10,
            "health_check_interval": 3,  # Detects a dead connection after a network failure.
            "interval_start": 0.2,
            "interval_step": 0.4,
            "interval_max": 2,
            **transport_options,
        },
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "broker_channel_error_retry": True,
        "task_queues": [build_queue(queue)],
        "task_default_queue": queue,
        "task_ignore_result": True,
        "accept_content": ["json"],
        "worker_prefetch_multiplier": 1,
        "worker_enable_remote_control": False,
        "worker_hijack_root_logger": False,
        "worker_redirect_stdouts": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
    }


def build_consumer_options(*, concurrency: int) -> dict[str, Any]:
    """Return the Celery worker options for a pool of `concurrency` threads.

    A process pool is unusable, because a forked process deadlocks after using torch.
    """
    QoS.restore_at_shutdown = False
    return {
        "pool": "threads",
        "concurrency": concurrency,
        "without_gossip": True,
        "without_mingle": True,
        "without_heartbeat": True,
    }
