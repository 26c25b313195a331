"""The account creation and login forms."""

from typing import TYPE_CHECKING, Any

from django.contrib.auth import forms
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError

from apps.accounts import throttle
from webmine.core.base import limits

if TYPE_CHECKING:
    CreationForm = forms.UserCreationForm[User]
else:
    CreationForm = forms.UserCreationForm

THROTTLED_ERROR_CODE = "throttled"


class AccountForm(CreationForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["username"].help_text = self.fields["password2"].help_text = ""


class LoginForm(forms.AuthenticationForm):
    def clean(self) -> dict[str, Any]:
        """A throttled login is rejected before the username and password are checked."""
        if self.errors or self.request is None:
            return self.cleaned_data
        username = self.cleaned_data["username"]
        if not throttle.register_attempt(self.request, username):
            raise ValidationError(
                f"Too many failed logins. Try again in {limits.LOGIN_WINDOW_MINUTES} minutes.", THROTTLED_ERROR_CODE
            )
        cleaned_data = super().clean()
        throttle.clear_client_attempts(self.request, username)
        return cleaned_data
