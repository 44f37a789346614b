"""The console's icons, drawn on a grid of 16. They are inline, so they take their text's colour."""

from functools import cache

from django.utils.html import format_html

_RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5"
_PATHS = {
    "queued": _RING,
    "in_flight": "M2.5 8h11M9.5 4l4 4-4 4",
    "accepted": "M3 8.5l3.5 3.5L13 4.5",
    "failed": "M4 4l8 8M12 4l-8 8",
    "unknown": "M5 5.5a3 3 0 1 1 4.5 2.6C8.6 8.6 8 9.2 8 10.3M8 13.5v.01",
    "closed": "M3.5 3.5h9v9h-9z",
    "queue": "M2.5 4h11M2.5 8h11M2.5 12h7",
    "inbox": "M2 9l1.8-5.5h8.4L14 9v3.5H2zM2 9h3.5l1 1.5h3l1-1.5H14",
    "approvals": f"{_RING}M5.5 8.2l1.8 1.8 3.2-3.8",
    "incidents": "M8 2.3l6.2 11H1.8zM8 6.5v3M8 11.4v.01",
    "dashboard": "M3 13.5V9M8 13.5v-11M13 13.5V6",
    "channels": "M14 2L2 6.8l4.8 2.4L9.2 14zM14 2L6.8 9.2",
    "audit": "M8 1.8l5.2 2v4c0 3-2 5.3-5.2 6.4C4.8 13.1 2.8 10.8 2.8 7.8v-4z",
    "manage": "M2.5 5h11M2.5 11h11M6 3v4M10 9v4",
    "search": "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.5 10.5l3 3",
}


@cache
def icon(name: str) -> str:
    markup = '<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="{}"/></svg>'
    return format_html(markup, _PATHS[name])
