"""Login throttling, password change and password reset."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from apps.accounts.models import LoginAttempt
from webmine.core.base import limits

PASSWORD = "a long phrase"
LOGGED_IN, REJECTED, THROTTLED = 302, 200, 429


@pytest.fixture
def owner(member_client, site):
    return member_client("owner", site)


def log_in(password, name="owner", address="192.0.2.1", **headers):
    form_data = {"username": name, "password": password}
    return Client().post("/login/", form_data, REMOTE_ADDR=address, headers=headers).status_code


def test_throttling_blocks_only_the_failing_client(owner):
    assert {log_in("guess") for _ in range(limits.MAX_FAILED_LOGINS_PER_CLIENT)} == {REJECTED}
    assert log_in(PASSWORD) == THROTTLED
    assert log_in(PASSWORD, X_Forwarded_For="192.0.2.9") == THROTTLED
    assert log_in(PASSWORD, address="192.0.2.2") == LOGGED_IN
    assert log_in(PASSWORD) == THROTTLED
    assert not any(text in str(list(LoginAttempt.objects.values())) for text in ("192.0.2", "owner"))
    LoginAttempt.objects.update(created=F("created") - timedelta(minutes=limits.LOGIN_WINDOW_MINUTES))
    assert log_in(PASSWORD) == LOGGED_IN


def test_client_behind_a_proxy_is_the_last_forwarded_network(owner, settings):
    settings.BEHIND_PROXY = True
    for number in range(limits.MAX_FAILED_LOGINS_PER_CLIENT):
        assert log_in(PASSWORD, X_Forwarded_For="2001:db8::ff") == LOGGED_IN
        log_in("guess", name=f"nobody{number}", X_Forwarded_For=f"192.0.2.{number}, 2001:db8::{number}")
    assert log_in(PASSWORD, X_Forwarded_For="2001:db8::ff") == THROTTLED
    assert log_in(PASSWORD, X_Forwarded_For="2001:db8:1::1") == LOGGED_IN


def test_password_command_resets_the_password_and_unlocks_the_account(webmine, owner):
    for number in range(limits.MAX_FAILED_LOGINS_PER_ACCOUNT):
        log_in("guess", address=f"192.0.2.{number}")
    assert log_in(PASSWORD, address="192.0.2.200") == THROTTLED
    assert "The accounts are: owner." in webmine("password", "nobody", input="").stderr
    assert "too common" in webmine("password", "owner", input="password\n").stderr
    assert webmine("password", "owner", input="another long phrase\n").returncode == 0
    assert [log_in(password) for password in (PASSWORD, "another long phrase")] == [REJECTED, LOGGED_IN]
    assert owner.get("/").url.startswith("/login/")


def test_password_change_keeps_the_user_logged_in(owner):
    new_passwords = dict.fromkeys(["new_password1", "new_password2"], "another long phrase")
    assert "incorrectly" in owner.post("/password/", {"old_password": "guess", **new_passwords}).text
    assert "is changed" in owner.post("/password/", {"old_password": PASSWORD, **new_passwords}, follow=True).text
    assert log_in("another long phrase") == LOGGED_IN
