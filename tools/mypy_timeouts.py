"""A mypy plugin that bans unbounded waits on the hub.

ruff can ban a name, but neither a method nor a call that lacks an argument.
"""

from collections.abc import Callable
from functools import partial

from mypy.errorcodes import ErrorCode
from mypy.nodes import NameExpr
from mypy.plugin import FunctionContext, MethodContext, Plugin
from mypy.types import Type

ERROR_CODE = ErrorCode("unbounded-wait", "Ban waits that have no timeout", "General")
NON_HUB_MODULES = ("federation.worker", "preprocessing", "training")
FUNCTIONS_WITH_TIMEOUT = {
    "concurrent.futures._base.as_completed",
    "concurrent.futures._base.wait",
    "subprocess.call",
    "subprocess.check_call",
    "subprocess.check_output",
    "subprocess.run",
}
METHODS_WITH_TIMEOUT = {
    "_thread.LockType.acquire",
    "_thread.RLock.acquire",
    "_thread.lock.acquire",
    "concurrent.futures._base.Future.result",
    "queue.Queue.get",
    "subprocess.Popen.communicate",
    "subprocess.Popen.wait",
    "threading.BoundedSemaphore.acquire",
    "threading.Condition.wait",
    "threading.Condition.wait_for",
    "threading.Event.wait",
    "threading.Semaphore.acquire",
    "threading.Thread.join",
}
LOCK_CLASSES = {name.removesuffix(".acquire") for name in METHODS_WITH_TIMEOUT if "acquire" in name}

type CallContext = FunctionContext | MethodContext


class TimeoutsPlugin(Plugin):
    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        is_file_lock = fullname.startswith("filelock.") and fullname.endswith("FileLock")
        if is_file_lock or fullname in FUNCTIONS_WITH_TIMEOUT:
            return partial(require_timeout, fullname)
        return None

    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        class_name, _, method_name = fullname.rpartition(".")
        if fullname in METHODS_WITH_TIMEOUT:
            return partial(require_timeout, fullname)
        if class_name in LOCK_CLASSES and method_name == "__enter__":
            return partial(report_call, "`with lock` has no timeout. Use hold_lock.")
        return None


def require_timeout(fullname: str, context: CallContext) -> Type:
    arguments = dict(zip(context.callee_arg_names, context.args, strict=True)).get("timeout", [])
    if all(isinstance(value, NameExpr) and value.name == "None" for value in arguments):
        return report_call(f"{fullname} may wait forever. Pass a timeout.", context)
    return context.default_return_type


def report_call(message: str, context: CallContext) -> Type:
    if not context.api.tree.fullname.startswith(NON_HUB_MODULES):
        context.api.fail(message, context.context, code=ERROR_CODE)
    return context.default_return_type


def plugin(version: str) -> type[Plugin]:
    return TimeoutsPlugin
