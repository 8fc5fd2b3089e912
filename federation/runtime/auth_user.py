"""The type of `settings.AUTH_USER_MODEL`, for the layers below `federation.accounts`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    # The django-stubs plugin resolves this alias to the configured user model.
    from django.contrib.auth.models import _User as AuthUser
else:
    from django.contrib.auth.base_user import AbstractBaseUser as AuthUser

__all__ = ["AuthUser"]
