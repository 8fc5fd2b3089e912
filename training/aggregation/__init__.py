"""Weighted averaging of the hospitals' updates. `table.AGGREGATORS` lists the methods."""
