from typing import Any

from django import forms
from django.contrib.auth.forms import UserCreationForm

from federation.accounts.models import User


class AccountForm(UserCreationForm):  # type: ignore[type-arg]
    class Meta:
        model = User
        fields = ["username", "email"]
        labels = {"email": "Email (optional)"}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["username"].help_text = ""
        self.fields["password1"].help_text = "At least 8 characters, and not a common password."


class EmailForm(forms.Form):
    email = forms.EmailField(label="Email", required=False, max_length=254)


class TokenForm(forms.Form):
    days = forms.TypedChoiceField(
        label="Lasts",
        choices={1: "1 day", 7: "7 days", 30: "30 days", 90: "90 days", 365: "1 year"},
        coerce=int,
        initial=30,
    )


class InvitationForm(forms.Form):
    email = forms.EmailField(label="Email (optional)", required=False, max_length=254)
    role = forms.ChoiceField()

    def __init__(self, data: Any, *, roles: Any) -> None:
        super().__init__(data)
        self.fields["role"] = forms.ChoiceField(choices=roles)
