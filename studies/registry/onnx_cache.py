"""The ONNX conversion of a registered model, cached beside it with a SHA-256 file."""

import subprocess
from contextlib import suppress
from pathlib import Path

from federation.common.errors import ConflictError
from federation.common.files import compute_file_sha256, write_atomically
from federation.common.supervisor import build_python_command
from federation.web.stored_files import require_intact_files

CONVERSION_TIMEOUT_SECONDS = 300


def get_or_create_onnx_file(model_path: Path) -> Path:
    """Return the ONNX file for `model_path`. A cached file that fails verification is replaced."""
    onnx_path, sha256_path = model_path.with_suffix(".onnx"), model_path.with_suffix(".onnx.sha256")
    with suppress(FileNotFoundError):
        if sha256_path.read_bytes() == compute_file_sha256(onnx_path).encode():
            return onnx_path
    require_intact_files(model_path)
    # The conversion runs in a child process, so that the web server never imports torch.
    command = build_python_command("federation", "onnx", model_path, onnx_path)
    try:
        subprocess.run(
            command, stdout=subprocess.DEVNULL, timeout=CONVERSION_TIMEOUT_SECONDS, check=True
        )
    except subprocess.TimeoutExpired:
        raise ConflictError(
            f"The conversion to ONNX timed out after {CONVERSION_TIMEOUT_SECONDS} s."
        ) from None
    except subprocess.CalledProcessError:
        raise ConflictError(
            "The model could not be converted to ONNX. See the hub's log."
        ) from None
    write_atomically(sha256_path, compute_file_sha256(onnx_path).encode())
    return onnx_path
