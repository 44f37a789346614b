from typing import Any

from auditlog.context import set_actor
from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView, PasswordChangeView
from django.contrib.messages.views import SuccessMessageMixin
from django.http import HttpResponse

from console.demo import cast


class SignIn(LoginView):
    template_name = "sign_in.html"

    def form_valid(self, form: Any) -> HttpResponse:
        last_visit = form.get_user().last_login
        response = super().form_valid(form)
        self.request.session["last_visit"] = last_visit and last_visit.isoformat()
        return response

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        context = super().get_context_data(**kwargs)
        context["form"].label_suffix = ""
        context["has_people"] = User.objects.exists()
        if settings.DEMO:
            context.update(demo_people=cast.PEOPLE, demo_password=cast.PASSWORD)
        return context


class ChangePassword(SuccessMessageMixin, PasswordChangeView):  # type: ignore[type-arg]
    template_name = "manage/form.html"
    success_url = "/"
    success_message = "Your password is changed."
    extra_context = {"title": "Change your password", "back": "/"}

    def get_form_kwargs(self) -> dict[str, Any]:
        return {**super().get_form_kwargs(), "label_suffix": ""}

    def form_valid(self, form: Any) -> HttpResponse:
        with set_actor(self.request.user):
            return super().form_valid(form)
