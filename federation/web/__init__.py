"""Base classes and helpers that every app's views, REST API and websocket consumers share."""
