from pathlib import Path

import click

from federation.common.errors import SetupError
from preprocessing.filesystem import is_regular_file


@click.command("onnx")
@click.argument("model", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
def convert_model(model: Path, out: Path) -> None:
    """Write MODEL as ONNX to OUT, after checking that onnxruntime's output matches torch's."""
    from federation.common.files import write_atomically
    from training.export import to_onnx
    from training.model_file import ModelFileError, load_model

    if is_regular_file(out) and out.samefile(model):
        raise SetupError("OUT is the same file as MODEL. Choose another path.")
    try:
        write_atomically(out, to_onnx(*load_model(model)))
    except ModelFileError as error:
        raise SetupError(f"Cannot convert {model}. {error}") from error
    except OSError as error:
        raise SetupError(f"Cannot write {out}: {error.strerror}.") from error
