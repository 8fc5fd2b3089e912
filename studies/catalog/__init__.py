"""The hub's catalog of each hospital's image records and counts."""
