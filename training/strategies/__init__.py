"""Federated optimisation algorithms, one per module. `table.STRATEGIES` lists them."""
