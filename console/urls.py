from django.urls import include, path

from console.api import events, metrics
from console.api.root import api
from console.doors import through
from console.pages.common import errors

urlpatterns = [
    path("api/v1/", api.urls),
    path("events/<str:name>", events.receive, name="events"),
    path("metrics", metrics.show, name="metrics"),
    path("through/<str:name>/", through.receive, name="through_root"),
    path("through/<str:name>/<path:path>", through.receive, name="through"),
    path("", include("console.pages.queue.urls")),
    path("", include("console.pages.intent.urls")),
    path("", include("console.pages.inbox.urls")),
    path("", include("console.pages.outages.urls")),
    path("", include("console.pages.reports.urls")),
    path("", include("console.pages.manage.urls")),
    path("", include("console.accounts.urls")),
]

handler400 = errors.bad_request
handler404 = errors.not_found
handler500 = errors.server_error
