"""A person's second factor: an authenticator app, and recovery codes for when it is lost."""

from django.contrib.auth.models import User
from django.db import transaction
from django_otp.oath import TOTP
from django_otp.plugins.otp_static.models import StaticDevice, StaticToken
from django_otp.plugins.otp_totp.models import TOTPDevice

RECOVERY_CODES = 8


@transaction.atomic
def matches(person: User, code: str) -> bool:
    """Each kind of code goes to its own device. An app that is tried in vain locks itself."""
    kind = TOTPDevice if len(code) == 6 and code.isdecimal() else StaticDevice
    # A typing error must not bar the way back in. The account's lock-out limits guessing.
    StaticDevice.objects.filter(user=person).update(throttling_failure_count=0)
    devices = kind.objects.filter(user=person, confirmed=True).select_for_update()
    is_right = any(device.verify_token(code) for device in devices)
    if is_right:
        TOTPDevice.objects.filter(user=person).update(throttling_failure_count=0)
    return is_right


@transaction.atomic
def enrol(app: TOTPDevice, code: str) -> bool:
    """Save the app in place of any other, if this is the code that it shows."""
    # Not the device's own check, which saves it even when the code is wrong.
    clock = TOTP(app.bin_key, app.step, app.t0, app.digits)
    if not (code.isdecimal() and clock.verify(int(code), app.tolerance)):
        return False
    _lock(app.user)
    TOTPDevice.objects.filter(user=app.user).delete()
    app.confirmed, app.last_t = True, clock.t()
    app.save()
    return True


@transaction.atomic
def renew_recovery_codes(person: User) -> list[str]:
    _lock(person)
    StaticDevice.objects.filter(user=person).delete()
    recovery = StaticDevice.objects.create(user=person, name="recovery")
    codes = [StaticToken.random_token() for _ in range(RECOVERY_CODES)]
    StaticToken.objects.bulk_create(StaticToken(device=recovery, token=code) for code in codes)
    return codes


def recovery_codes_left(person: User) -> int:
    return int(StaticToken.objects.filter(device__user=person).count())


def holders() -> set[int]:
    return set(TOTPDevice.objects.filter(confirmed=True).values_list("user", flat=True))


def remove(person: User) -> None:
    for model in (TOTPDevice, StaticDevice):
        model.objects.filter(user=person).delete()


def _lock(person: User) -> None:
    User.objects.select_for_update(no_key=True).get(id=person.id)
