"""The page and REST route that search the audit trail.

They are separate from `federation.audit` because read permissions depend on accounts and hospitals,
which both write to the audit trail.
"""
