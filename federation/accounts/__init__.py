"""User accounts, authentication, invitations and API tokens."""
