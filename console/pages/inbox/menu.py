"""The menu's counts, which every page asks for again while it is open."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from console.pages.common.frame import Request, page


@page
def counts(request: Request) -> HttpResponse:
    return render(request, "inbox/menu_update.html") if request.htmx else redirect("inbox")
