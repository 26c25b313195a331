"""The form for the SMTP server."""

from typing import TYPE_CHECKING, Any

from django import forms
from django.core.validators import RegexValidator

from apps.reports.encryption import decrypt_password, encrypt_password
from apps.reports.models import MailServer

if TYPE_CHECKING:
    ServerForm = forms.ModelForm[MailServer]
else:
    ServerForm = forms.ModelForm

# If any of these changes, the password must be entered again.
CONNECTION_FIELDS = ("host", "port", "security", "username")


class MailServerForm(ServerForm):
    host = forms.CharField(
        max_length=253, validators=[RegexValidator(r"^[\w.:-]+\Z", "Enter a host name, such as smtp.example.com.")]
    )
    password = forms.CharField(
        max_length=1024,
        required=False,
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="It is never shown again. Leave it empty to keep the stored password.",
    )

    class Meta:
        model = MailServer
        fields = ["host", "port", "security", "username", "sender"]

    field_order = ["host", "port", "security", "username", "password", "sender"]

    def clean(self) -> dict[str, Any]:
        """Ensure that a password is sent only to the server that it was entered for, and never unencrypted."""
        super().clean()
        values = self.cleaned_data
        if not values.get("username"):
            self.instance.encrypted_password = ""
        elif values.get("security") == MailServer.Security.NONE:
            self.add_error("security", "A password needs STARTTLS or TLS.")
        elif values.get("password"):
            self.instance.encrypted_password = encrypt_password(values["password"])
        elif not self._can_reuse_password():
            self.add_error("password", "Type the password for this server.")
        return values

    def _can_reuse_password(self) -> bool:
        is_same_server = set(CONNECTION_FIELDS).isdisjoint(self.changed_data)
        return is_same_server and decrypt_password(self.instance.encrypted_password) is not None
