from django.urls import path

from console.pages.inbox import entries, menu

urlpatterns = [
    path("inbox/", entries.show, name="inbox"),
    path("inbox/read/", entries.mark_read, name="mark_read"),
    path("inbox/email/", entries.choose_email, name="inbox_email"),
    path("menu/", menu.counts, name="menu"),
]
