"""The engines installed by this machine's operator. A remote request can only select one by id."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from federation.common.errors import SetupError
from federation.common.files import write_atomically
from federation.protocol import MAX_ENGINES, EngineId

ENGINES_FILE = "engines.json"


class Engine(BaseModel):
    """An element of `engines.json`. The field names are the stored keys."""

    id: EngineId
    command: list[str] = Field(min_length=1)
    settings: Any = {}
    timeout: float = 7200


_ENGINE_LIST_ADAPTER = TypeAdapter(list[Engine])


def load_engines(data_directory: Path) -> list[Engine]:
    path = data_directory / ENGINES_FILE
    try:
        return _ENGINE_LIST_ADAPTER.validate_json(path.read_bytes())[:MAX_ENGINES]
    except FileNotFoundError:
        return []
    except ValidationError as error:
        raise SetupError(f"{path} is invalid: {error.errors()[0]['msg']}") from None


def find_engine(data_directory: Path, engine_id: str) -> Engine | None:
    return next((engine for engine in load_engines(data_directory) if engine.id == engine_id), None)


def add_engine(data_directory: Path, engine: Engine) -> None:
    """Install `engine`, replacing an installed engine that has the same id."""
    other_engines = [other for other in load_engines(data_directory) if other.id != engine.id]
    if len(other_engines) >= MAX_ENGINES:
        raise SetupError(
            f"The maximum of {MAX_ENGINES} engines is installed. Remove an engine first."
        )
    _save_engines(data_directory, [*other_engines, engine])


def remove_engine(data_directory: Path, engine_id: str) -> None:
    if not find_engine(data_directory, engine_id):
        raise SetupError(f"Engine {engine_id} is not installed in {data_directory}.")
    other_engines = [other for other in load_engines(data_directory) if other.id != engine_id]
    _save_engines(data_directory, other_engines)


def _save_engines(data_directory: Path, engines: list[Engine]) -> None:
    content = _ENGINE_LIST_ADAPTER.dump_json(engines, indent=2)
    write_atomically(data_directory / ENGINES_FILE, content)
