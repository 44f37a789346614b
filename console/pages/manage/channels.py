"""The page that adds or edits a channel."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from console.config import save, secrets
from console.config.presets import PRESETS
from console.pages.common.confirm import posted
from console.pages.common.frame import Request, admin_page
from console.pages.manage import editing
from console.pages.manage.channel_form import ChannelForm
from ledger import providers
from ledger.errors import Invalid
from ledger.models import Channel


@admin_page
def edit(request: Request, channel_id: int | None = None) -> HttpResponse:
    channel = None if channel_id is None else get_object_or_404(Channel, id=channel_id)
    preset = None if channel else PRESETS.get(request.GET.get("preset", ""))
    usual = preset.channel if preset else {}
    provider = (
        channel.provider if channel else usual.get("provider", request.GET.get("provider", ""))
    )
    if provider not in providers.names():
        offered = [
            (n, providers.get(n).label, providers.get(n).documented) for n in providers.names()
        ]
        context = {
            "providers": offered,
            "presets": PRESETS.items(),
            "start": "start" in request.GET,
        }
        return render(request, "manage/providers.html", context)
    form = ChannelForm(posted(request), provider, channel, usual)

    def store(name: str, **_: Any) -> Channel:
        if channel is None and Channel.objects.filter(name=name).exists():
            raise Invalid.about("name", "is taken")
        typed = secrets.Typed(name)
        spec = form.spec(typed)
        with typed.stored():
            return save.channel(spec)

    title = (
        f"Edit {channel}"
        if channel
        else f"Add a channel: {(preset or providers.get(provider)).label}"
    )
    back = channel.get_absolute_url() if channel else reverse("channels")

    def as_saved() -> ChannelForm:
        return ChannelForm(None, provider, get_object_or_404(Channel, id=channel_id))

    return editing.edit(
        request, form, store, title=title, back=back, as_saved=as_saved if channel else None
    )
