"""Encrypting the SMTP password with a key derived from SECRET_KEY, which is in neither the database nor a backup."""

from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac


def encrypt_password(password: str) -> str:
    return _build_cipher().encrypt(password.encode()).decode() if password else ""


def decrypt_password(ciphertext: str) -> str | None:
    """Return None if another key encrypted `ciphertext`, as after a restore into a new WEBMINE_HOME."""
    try:
        return _build_cipher().decrypt(ciphertext).decode() if ciphertext else ""
    except InvalidToken:
        return None


def _build_cipher() -> Fernet:
    return Fernet(urlsafe_b64encode(salted_hmac("webmine.smtp-password", "", algorithm="sha256").digest()))
