"""The pages that store and remove secrets."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from console.config import secrets
from console.pages.common.confirm import posted
from console.pages.common.forms import Form
from console.pages.common.frame import Request, admin_page
from console.pages.manage import secret_fields
from ledger import secret_store
from ledger.errors import Refusal, printable
from ledger.models import Secret


class SecretForm(Form):
    name = forms.CharField(
        max_length=128, help_text="Such as SMTP_PASSWORD. A name that is stored gets the new value."
    )
    value = secret_fields.password("Value")


@admin_page
def index(request: Request) -> HttpResponse:
    replaced = Secret.objects.filter(name=request.GET.get("replace", "")).first()
    form = SecretForm(posted(request), initial={"name": replaced and replaced.name})
    if form.is_valid():
        name = form.cleaned_data["name"]
        try:
            secrets.refuse_if_hidden(name)
            secret_store.put(name, form.cleaned_data["value"])
        except Refusal as refusal:
            form.refuse(refusal)
        else:
            named = ", ".join(map(str, secrets.users()[name]))
            use = f"The next attempt on {named} uses it." if named else "No channel names it yet."
            messages.success(request, f"Stored {name}. {use}")
            return redirect("secrets")
    if form.is_bound:
        form.data["name"] = ""  # type: ignore[index]
    users = secrets.users()
    stored = [(s, users[s.name], secret_store.opens(s)) for s in Secret.objects.all()]
    context = {"form": form, "stored": stored}
    return render(request, "manage/secrets.html", context, status=400 if form.errors else 200)


@admin_page
def remove(request: Request, name: str) -> HttpResponse:
    name = printable(name, 128)
    if request.method == "POST":
        if Secret.objects.filter(name=name).exists():
            secrets.remove(name)
        messages.success(request, f"{name} is not stored any more.")
        return redirect("secrets")
    channels = ", ".join(map(str, secrets.users()[name]))
    used = f"These channels name it, and cannot send without it: {channels}."
    context = {
        "title": f"Remove {name}",
        "consequences": [
            "Its value cannot be brought back.",
            used if channels else "No channel names it.",
        ],
        "button": "Remove",
        "is_dangerous": True,
        "back": reverse("secrets"),
    }
    return render(request, "manage/change.html", context)
