"""Groups of related runs: the paper's experiment, and cross-validation."""
