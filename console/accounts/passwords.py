"""Signing in with a password, and a code if the person has set one up."""

from typing import Any

from auditlog.context import set_actor
from axes.models import AccessAttempt
from django import forms
from django.conf import settings
from django.contrib.auth import authenticate
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.contrib.auth.models import User
from django.contrib.auth.signals import user_login_failed
from django.contrib.auth.views import LoginView, PasswordChangeView
from django.contrib.messages.views import SuccessMessageMixin
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse_lazy
from django.utils import timezone
from django_otp import user_has_device

from console.accounts import sessions, two_factor
from console.demo import logins
from console.models import LentPassword


class SignInForm(AuthenticationForm):
    code = forms.CharField(
        label="Two-factor code",
        required=False,
        max_length=32,
        help_text="Only if you have set it up. A recovery code works too.",
        widget=forms.TextInput(attrs={"autocomplete": "one-time-code"}),
    )

    def confirm_login_allowed(self, user: Any) -> None:
        super().confirm_login_allowed(user)
        code = self.cleaned_data.get("code", "").replace(" ", "").lower()
        if user_has_device(user) and not (code and two_factor.matches(user, code)):
            # A wrong code counts towards the lock-out as a wrong password does.
            user_login_failed.send(
                __name__, credentials={"username": user.username}, request=self.request
            )
            raise forms.ValidationError(
                "Enter your password again, with a current two-factor code."
            )


class SignIn(LoginView):
    template_name = "accounts/sign_in.html"
    form_class = SignInForm

    def form_valid(self, form: Any) -> HttpResponse:
        last_visit = form.get_user().last_login
        response = super().form_valid(form)
        sessions.describe(self.request)
        self.request.session["last_visit"] = last_visit and last_visit.isoformat()
        if lent := LentPassword.objects.filter(person=form.get_user()).first():
            self.request.session["password_made_by"] = lent.made_by.username
        return response

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        context = super().get_context_data(**kwargs)
        context["form"].label_suffix = ""
        context.update(has_people=User.objects.exists(), has_sso=bool(settings.OIDC_ISSUER))
        if settings.DEMO:
            context.update(demo_people=logins.PEOPLE, demo_password=logins.PASSWORD)
        return context


def locked_usernames() -> set[str]:
    recent = AccessAttempt.objects.filter(
        attempt_time__gte=timezone.now() - settings.AXES_COOLOFF_TIME
    )
    failures = recent.values("username").annotate(count=Sum("failures_since_start"))
    locked = failures.filter(count__gte=settings.AXES_FAILURE_LIMIT)
    return {each["username"] or "" for each in locked}


def locked_out(request: HttpRequest, *_: Any) -> HttpResponse:
    message = "There were too many failed sign-ins. Wait 15 minutes, or ask an admin to unlock it."
    return render(
        request, "error.html", {"title": "This account is locked", "message": message}, status=429
    )


def confirm(request: HttpRequest, password: str) -> str:
    """Through `authenticate`, so that guessing from an open session locks the account too."""
    if not authenticate(request, username=request.user.get_username(), password=password):
        raise forms.ValidationError("That is not your password.")
    return password


class ChangeForm(PasswordChangeForm):
    def __init__(self, request: HttpRequest, **kwargs: Any) -> None:
        super().__init__(label_suffix="", **kwargs)
        self.request = request

    def clean_old_password(self) -> str:
        return confirm(self.request, self.cleaned_data["old_password"])


class ChangePassword(SuccessMessageMixin, PasswordChangeView):  # type: ignore[type-arg]
    form_class = ChangeForm
    template_name = "manage/form.html"
    success_url = reverse_lazy("account")
    success_message = "Your password is changed."
    extra_context = {"title": "Change your password", "back": reverse_lazy("account")}

    def get_form_kwargs(self) -> dict[str, Any]:
        return {**super().get_form_kwargs(), "request": self.request}

    def form_valid(self, form: Any) -> HttpResponse:
        if form.cleaned_data["new_password1"] == form.cleaned_data["old_password"]:
            # Whoever knew it would still know it, and no longer be on record.
            form.add_error("new_password1", "That is the password that you have now.")
            return self.form_invalid(form)
        LentPassword.objects.filter(person=form.user).delete()
        self.request.session.pop("password_made_by", None)
        with set_actor(self.request.user):
            return super().form_valid(form)
