"""The exceptions for a failed engine."""


class EngineError(Exception):
    """An engine failed. The message may quote the engine's output, so it must not be sent."""


class EngineTimeoutError(EngineError):
    """An engine exceeded its startup timeout or its use case timeout."""
