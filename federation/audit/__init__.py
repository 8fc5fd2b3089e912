"""Two append-only logs: the audit trail of actions, and the egress log of each hospital."""
