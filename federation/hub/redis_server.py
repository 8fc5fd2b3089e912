"""The Redis server that the hub manages: loopback only, with a password and no persistence."""

import asyncio
import shutil
from pathlib import Path

import click
from filelock import FileLock

from federation.common.errors import SetupError
from federation.common.files import write_atomically
from federation.common.ports import LOOPBACK_HOST
from federation.runtime.config import HubConfig
from preprocessing.filesystem import path_exists

INSTALL_TIMEOUT_SECONDS = 1800

# `maxmemory` alone does not limit client buffers.
CONFIG_TEMPLATE = """\
bind {host}
port {port}
requirepass {password}
save ""
appendonly no
loglevel warning
maxmemory 512mb
maxmemory-policy noeviction
proto-max-bulk-len 32mb
client-query-buffer-limit 32mb
client-output-buffer-limit normal 64mb 0 0
client-output-buffer-limit pubsub 64mb 0 0
"""


def build_redis_command(config: HubConfig) -> list[str]:
    """Write `redis.conf` in `config.data_directory` and return the command that starts Redis."""
    # The password goes in a private file, because every local user can read a command line.
    config_path = config.data_directory / "redis.conf"
    config_text = CONFIG_TEMPLATE.format(
        host=LOOPBACK_HOST, port=config.managed_redis_port, password=config.get_secret("redis")
    )
    write_atomically(config_path, config_text.encode())
    return [find_redis_executable(), str(config_path), "--dir", str(config.data_directory)]


def find_redis_executable() -> str:
    return (
        shutil.which("redis-server") or shutil.which("valkey-server") or _ensure_conda_forge_redis()
    )


def _ensure_conda_forge_redis() -> str:
    prefix = Path.home() / ".cache" / "mammofed" / "redis"
    marker_path = prefix / "installed"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(prefix.with_suffix(".lock"), timeout=INSTALL_TIMEOUT_SECONDS):
            if not path_exists(marker_path):
                click.echo(f"No Redis on PATH: installing conda-forge's into {prefix}.", err=True)
                asyncio.run(asyncio.wait_for(_install_redis(prefix), INSTALL_TIMEOUT_SECONDS))
                marker_path.touch()
    except Exception as error:  # py-rattler's errors share no base class.
        raise SetupError(
            f"Redis could not be installed ({str(error) or type(error).__name__}). "
            "Install redis-server or valkey-server, or set REDIS_URL."
        ) from error
    return str(prefix / "bin" / "redis-server")


async def _install_redis(prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], ["redis-server>=7,<9"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)
