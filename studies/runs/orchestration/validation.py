"""Validate that a hospital's result has the content and shape that its request specifies."""

from federation import protocol
from federation.common.errors import ConflictError
from training.evaluation.counts import (
    BOOTSTRAP_SAMPLE_COUNT,
    FINE_SCORE_BIN_COUNT,
    SCORE_BIN_COUNT,
    BootstrapSample,
    CountMatrix,
    EvaluationCounts,
    MissingReason,
    Scores,
)
from training.trainers.table import TRAINERS


def validate_result(result: protocol.JobResult, request: protocol.JobRequest) -> None:
    """Raise `ConflictError` if `result` does not match `request`, which has the same `kind`."""
    if isinstance(request, protocol.StatisticsRequest):
        _validate_presence(result, "model", is_expected=request.initial_weights_seed is not None)
    if not isinstance(request, protocol.ModelRequest):
        return
    output_count = request.target.output_count
    if isinstance(result, protocol.TestResult) and result.report:
        _validate_evaluation_counts(result.report, output_count)
    if isinstance(result, protocol.TrainResult | protocol.ValidateResult) and result.validation:
        _validate_scores(result.validation, output_count)
    if TRAINERS[request.trainer.name].has_own_metrics:
        return
    suppression = getattr(result, "suppression", None)
    has_scores = not suppression or suppression.reason != MissingReason.OVERLAP
    if isinstance(request, protocol.TrainRequest):
        _validate_presence(result, "loss", is_expected=True)
        _validate_presence(result, "validation", is_expected=request.with_validation and has_scores)
    elif isinstance(request, protocol.ValidateRequest):
        _validate_presence(result, "validation", is_expected=has_scores)
    elif isinstance(request, protocol.TestRequest):
        _validate_presence(result, "report", is_expected=has_scores)


def _validate_presence(result: protocol.JobResult, field_name: str, *, is_expected: bool) -> None:
    if (getattr(result, field_name) is not None) != is_expected:
        expected = "a value" if is_expected else "null"
        raise ConflictError(f"The result's {field_name} is invalid; expected {expected}.")


def _validate_evaluation_counts(counts: EvaluationCounts, output_count: int) -> None:
    _validate_scores(counts.scores, output_count)
    if not counts.scores.score_histogram:
        return
    sizes = counts.squared_sizes
    if not sizes or (len(sizes.by_side), len(sizes.by_output)) != (2, output_count):
        raise ConflictError(f"squared_sizes must have 2 sides and {output_count} outputs.")
    lengths = len(counts.bootstrap_samples), len(counts.probability_sums)
    expected_lengths = BOOTSTRAP_SAMPLE_COUNT, SCORE_BIN_COUNT
    if lengths != expected_lengths:
        raise ConflictError(
            f"bootstrap_samples and probability_sums have lengths {lengths}; expected "
            f"{expected_lengths}."
        )
    _validate_matrix("fine_score_histogram", counts.fine_score_histogram, 2, FINE_SCORE_BIN_COUNT)
    for sample in counts.bootstrap_samples:
        _validate_sample(sample, output_count if counts.scores.confusion else 0)


def _validate_scores(scores: Scores, output_count: int) -> None:
    """Validate `scores`, which may omit `confusion`, or both `confusion` and `score_histogram`."""
    if scores.confusion or scores.score_histogram:
        _validate_sample(scores, output_count if scores.confusion else 0)


def _validate_sample(sample: Scores | BootstrapSample, output_count: int) -> None:
    """Validate the matrices of `sample`. If `output_count` is 0, `confusion` must be empty."""
    if sample.confusion or output_count:
        _validate_matrix("confusion", sample.confusion, output_count, output_count)
    _validate_matrix("score_histogram", sample.score_histogram, 2, SCORE_BIN_COUNT)


def _validate_matrix(name: str, matrix: CountMatrix, row_count: int, column_count: int) -> None:
    if len(matrix) != row_count or any(len(row) != column_count for row in matrix):
        raise ConflictError(f"{name} does not have the expected shape {(row_count, column_count)}.")
    cells = [cell for row in matrix for cell in row]
    if min(cells) < 0 or not 0 < sum(cells) < 2**31:
        raise ConflictError(f"{name} must have non-negative counts with a sum from 1 to 2**31 - 1.")
