"""The same workloads in other frameworks. Each script runs in its framework's environment."""
