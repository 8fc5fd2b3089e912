"""The hub's configuration, clients and registries. It is the layer below every Django app."""
