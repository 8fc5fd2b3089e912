"""Breast Area Detection (BAD): segment the breast and flag uncertain masks."""

from preprocessing.bad.detection import Detection, detect_breast

__all__ = ["Detection", "detect_breast"]
