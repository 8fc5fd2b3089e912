"""Named, versioned models, and their evaluation and inference jobs."""
