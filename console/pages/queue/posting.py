"""A decorator for the queue's POST-only views. After signing in, a browser returns with a GET."""

from functools import wraps

from django.contrib import messages
from django.http import HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse

from console.pages.common.frame import Request, View


def post_only(view: View) -> View:
    @wraps(view)
    def guarded(request: Request) -> HttpResponseBase:
        if request.method == "POST":
            return view(request)
        messages.info(request, "Nothing was changed. Start again from here.")
        return redirect(f"{reverse('queue')}?{request.GET.urlencode()}")

    return guarded
