"""Selection of a study's images by rules and decisions, and previews of preprocessed images."""
