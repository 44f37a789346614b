"""The page on which a person sees where they are signed in, and signs other browsers out."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from console.accounts import sessions
from console.pages.common.frame import Request, page


@page
def index(request: Request) -> HttpResponse:
    person, own_key = request.user, request.session.session_key
    listed = sorted(sessions.of(person), key=lambda session: session.key != own_key)
    if not (chosen := request.POST.get("end")):
        return render(request, "accounts/sessions.html", {"sessions": listed, "own_key": own_key})
    if chosen == "others":
        sessions.end_others(request, person)
        messages.success(request, "You are signed out everywhere else.")
    else:
        for session in listed:
            if session.id == chosen:
                sessions.end(person, keep=own_key, only=session.key)
        messages.success(request, "That session has ended.")
    return redirect("own_sessions")
