from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError


def weakness(password: str) -> str:
    """What the console's own forms would say against it, or nothing."""
    try:
        validate_password(password)
    except ValidationError as error:
        return " ".join(error.messages)
    return ""
