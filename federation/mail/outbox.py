"""A transactional outbox: a notification commits with its event, and is sent later with retries."""

import logging
from datetime import timedelta

from django.core.mail import mailers, send_mail
from django.core.mail.backends import smtp
from django.db.models import QuerySet
from django.utils import timezone

from federation.mail.models import EmailNotification
from federation.runtime.auth_user import AuthUser

log = logging.getLogger(__name__)

MAX_FAILURES = 14  # About two days, with exponential backoff.
INITIAL_RETRY_DELAY = timedelta(seconds=10)
BATCH_SIZE = 20
FOOTER = "\n\n-- \nmammofed is research software, not a medical device.\n"


def has_mail_server() -> bool:
    return isinstance(mailers.default, smtp.EmailBackend)


def queue_notifications(users: QuerySet[AuthUser], *, event: str, subject: str, body: str) -> None:
    """Queue an email to each of `users` who is active, at most once per user and `event`."""
    if not has_mail_server():
        return
    recipients = users.filter(is_active=True).exclude(email="").distinct()
    notifications = [
        EmailNotification(user=user, event=event, subject=subject, body=body) for user in recipients
    ]
    EmailNotification.objects.bulk_create(notifications, ignore_conflicts=True)


def send_due_notifications() -> None:
    due_notifications = EmailNotification.objects.filter(due_at__lte=timezone.now())
    for notification in due_notifications.select_related("user").order_by("due_at")[:BATCH_SIZE]:
        is_sent = send_email(
            notification.user.email, subject=notification.subject, body=notification.body
        )
        if not is_sent:
            notification.failure_count += 1
        if is_sent or notification.failure_count >= MAX_FAILURES:
            notification.due_at = None
        else:
            retry_delay = INITIAL_RETRY_DELAY * 2 ** (notification.failure_count - 1)
            notification.due_at = timezone.now() + retry_delay
        notification.save(update_fields=["failure_count", "due_at"])


def send_email(address: str, *, subject: str, body: str) -> bool:
    """Send an email to `address` synchronously, and return whether the SMTP server accepted it.

    Call this directly when `body` contains a secret, which must not be stored in the outbox.
    """
    if not (has_mail_server() and address):
        return False
    try:
        return bool(send_mail(" ".join(subject.split()), body + FOOTER, None, [address]))
    except (OSError, ValueError) as error:
        log.warning("Sending an email failed: %s", error)
        return False
