"""The form that adds bots to the robots.txt lines."""

from collections.abc import Iterable
from typing import Any

from django import forms


class RobotsForm(forms.Form):
    bot = forms.MultipleChoiceField(
        error_messages={
            "required": "Tick at least one bot.",
            "invalid_choice": "“%(value)s” is not a bot in these logs that robots.txt can name.",
        }
    )
    since = forms.DateField(error_messages=dict.fromkeys(["required", "invalid"], "Give a date such as 2026-01-31."))

    def __init__(self, *arguments: Any, bot_names: Iterable[str]) -> None:
        super().__init__(*arguments)
        self.fields["bot"].choices = [(name, name) for name in bot_names]  # type: ignore[attr-defined]
