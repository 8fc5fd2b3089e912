from django.core.mail.backends import dummy


class NoMailServerBackend(dummy.EmailBackend):
    """The mail backend of a hub without `EMAIL_URL`, whose pages hide features that send mail.

    A hub without mail is a supported deployment, but `check --deploy` rejects Django's dummy
    backend.
    """
