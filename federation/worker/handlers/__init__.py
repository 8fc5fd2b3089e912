"""One handler for each type of job."""
