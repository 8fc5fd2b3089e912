"""The checks of the harmonisation report. Each check yields `HarmonisationFinding` objects."""
