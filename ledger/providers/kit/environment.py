"""Secrets, which are named in settings and read from the environment."""

import os


class NotConfigured(Exception):
    """A secret is missing or unusable. Raised only before anything is sent."""


def secret(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        raise NotConfigured(f"The environment variable {variable} is not set.")
    if not value.isprintable():
        raise NotConfigured(f"The environment variable {variable} holds a control character.")
    return value


def ascii_secret(variable: str) -> str:
    """A secret that can travel in a header."""
    if not secret(variable).isascii():
        raise NotConfigured(f"The environment variable {variable} is not ASCII.")
    return secret(variable)
