"""Sign-ins, lock-outs, unlocks and second factors, as entries of django-auditlog, so sealed too."""

from typing import Any

from auditlog.models import LogEntry
from axes.models import AccessAttempt
from axes.signals import user_locked_out
from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.signals import user_logged_in
from django.db.models.signals import post_delete, post_save, pre_delete, pre_save
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils import timezone
from django_otp.plugins.otp_totp.models import TOTPDevice

LABELS = {
    "signed_in": "Signed in",
    "locked_out": "Locked out",
    "unlocked": "Unlocked",
    "sessions_ended": "Sessions ended",
}
_METHODS = {"sign_in": "password", "sso_callback": "single sign-on"}


def record(person: User, event: str, actor: User | None = None, **facts: Any) -> None:
    """Without an actor, auditlog names whoever is using the page."""
    LogEntry.objects.log_create(
        person,
        force_log=True,
        action=LogEntry.Action.ACCESS,
        actor=actor,
        additional_data={"event": event, **{name: fact for name, fact in facts.items() if fact}},
    )


@receiver(user_logged_in)
def _signed_in(request: HttpRequest, user: User, **_: Any) -> None:
    method = _METHODS.get(getattr(request.resolver_match, "url_name", ""))
    record(user, "signed_in", user, method=method, address=request.META.get("REMOTE_ADDR"))


@receiver(user_locked_out)
def _locked_out(request: HttpRequest, username: str | None, **_: Any) -> None:
    # axes signals each try at a locked account too, and counts only the one that locked it.
    failures = getattr(request, "axes_failures_since_start", None)
    # A name that is nobody's may be a password in the wrong box.
    if failures and (person := User.objects.filter(username=username or "").first()):
        record(person, "locked_out", failures=failures, address=request.META.get("REMOTE_ADDR"))


@receiver(pre_delete, sender=AccessAttempt)
def _unlocked(instance: Any, **_: Any) -> None:
    """axes has no signal for this. It deletes the failures, of which each browser has a row."""
    since = timezone.now() - settings.AXES_COOLOFF_TIME
    live = AccessAttempt.objects.filter(username=instance.username, attempt_time__gte=since)
    failures = dict(live.values_list("id", "failures_since_start"))
    was_locked = sum(failures.values()) >= settings.AXES_FAILURE_LIMIT
    if was_locked and instance.id == min(failures):
        for person in User.objects.filter(username=instance.username):
            record(person, "unlocked")


@receiver(pre_save, sender=TOTPDevice)
def _note_confirmation(instance: Any, **_: Any) -> None:
    before = TOTPDevice.objects.filter(pk=instance.pk, confirmed=True)
    instance.is_newly_confirmed = instance.confirmed and not before.exists()


@receiver(post_save, sender=TOTPDevice)
def _second_factor_added(instance: Any, **_: Any) -> None:
    if instance.is_newly_confirmed:
        _record_device(instance, LogEntry.Action.CREATE)


@receiver(post_delete, sender=TOTPDevice)
def _second_factor_removed(instance: Any, **_: Any) -> None:
    if instance.confirmed:
        _record_device(instance, LogEntry.Action.DELETE)


def _record_device(device: Any, action: int) -> None:
    LogEntry.objects.log_create(device, force_log=True, action=action, object_repr=str(device.user))
