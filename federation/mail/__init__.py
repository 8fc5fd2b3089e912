"""Email notifications. Without a configured SMTP server, none is queued or sent."""
