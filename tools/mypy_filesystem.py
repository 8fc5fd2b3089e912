"""A mypy plugin that bans the `pathlib` methods that suppress I/O errors.

ruff bans the equivalent functions, but cannot distinguish `Path.exists()` from `QuerySet.exists()`.
"""

from collections.abc import Callable
from functools import partial

from mypy.errorcodes import ErrorCode
from mypy.plugin import MethodContext, Plugin
from mypy.types import Type

ERROR_CODE = ErrorCode("hidden-io-error", "Ban pathlib methods that hide I/O errors", "General")
PATH_CLASSES = {"pathlib.Path", "pathlib.PosixPath", "pathlib.types.PathInfo"}
BANNED_METHODS = {
    "exists",
    "glob",
    "is_block_device",
    "is_char_device",
    "is_dir",
    "is_fifo",
    "is_file",
    "is_mount",
    "is_socket",
    "is_symlink",
    "rglob",
    "walk",
}


class FilesystemPlugin(Plugin):
    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        class_name, _, method_name = fullname.rpartition(".")
        if class_name in PATH_CLASSES and method_name in BANNED_METHODS:
            return partial(report_call, method_name)
        return None


def report_call(method_name: str, context: MethodContext) -> Type:
    """Report the call to `method_name`, unless it passes `on_error`, which `Path.walk` accepts."""
    if not any("on_error" in names for names in context.arg_names):
        context.api.fail(
            f"Path.{method_name}() hides I/O errors. Use preprocessing.filesystem or Path.stat().",
            context.context,
            code=ERROR_CODE,
        )
    return context.default_return_type


def plugin(version: str) -> type[Plugin]:
    return FilesystemPlugin
