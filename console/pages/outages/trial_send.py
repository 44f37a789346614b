"""Sending a real request from a channel's page, as a person, to try the channel."""

import json
from uuid import uuid4

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from console.pages.common import snippets
from console.pages.common.confirm import posted
from console.pages.common.forms import Form
from console.pages.common.frame import Request, page
from console.queries import visible
from ledger.access import roles
from ledger.errors import Conflict, Refusal
from ledger.formats import documents
from ledger.intake import recording, submissions


class TrialSendForm(Form):
    # Made with the form, so that sending it again is a repeat.
    key = forms.UUIDField(widget=forms.HiddenInput)
    payload = forms.CharField(max_length=20_000, widget=forms.Textarea(attrs={"rows": 9}))


@page
def send(request: Request, name: str) -> HttpResponse:
    channel = visible.channel(request.actor, name)
    roles.require_member(request.actor, channel.service_id)
    if channel.is_callers:
        raise Conflict("Onceward sends nothing on this channel. Its callers do.")
    sample = json.dumps(snippets.sample(channel, request.user.email), indent=2)
    form = TrialSendForm(posted(request), initial={"key": uuid4(), "payload": sample})
    if form.is_valid():
        try:
            payload = documents.parse(form.cleaned_data["payload"].encode())
            sent = submissions.read({"channel": name, "payload": payload, "purpose": "test"})
            key = f"test-{form.cleaned_data['key']}"
            submission = submissions.prepare(sent, channel=channel, key=key)
            receipt, _ = recording.submit(submission, actor=request.actor, wait=False)
            messages.success(request, "The test is recorded. This page follows it.")
            return redirect("intent", receipt["id"])
        except Refusal as refusal:
            form.refuse(refusal)
    context = {
        "title": f"Send a test through {channel}",
        "consequences": ["This is a real request to the provider, so check the payload first."],
        "button": "Send it",
        "back": channel.get_absolute_url(),
        "form": form,
    }
    return render(request, "manage/change.html", context, status=400 if form.errors else 200)
