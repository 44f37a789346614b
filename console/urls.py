from django.contrib.auth.views import LogoutView
from django.urls import path

from console.accounts import passwords, single_sign_on, two_factor
from console.api import events, metrics
from console.api.root import api
from console.pages import (
    approving,
    batches,
    channels,
    dashboard,
    deciding,
    errors,
    importing,
    incidents,
    intent,
    message,
    ownership,
    plans,
    proof,
    queue,
    selecting,
    suppressions,
    trail,
)
from console.pages.manage import channels as manage_channels
from console.pages.manage import erasing, people, services, tokens

urlpatterns = [
    path("api/v1/", api.urls),
    path("", queue.queue),
    path("intents/<uuid:intent_id>/", intent.show),
    path("intents/<uuid:intent_id>/message/", message.show),
    path("intents/<uuid:intent_id>/message/html/", message.html),
    path("intents/<uuid:intent_id>/decide/<str:action>/", deciding.decide),
    path("intents/<uuid:intent_id>/retry/", deciding.retry),
    path("intents/<uuid:intent_id>/cancel/", deciding.cancel),
    path("intents/<uuid:intent_id>/reassign/", ownership.reassign),
    path("intents/<uuid:intent_id>/take/", ownership.take),
    path("intents/<uuid:intent_id>/escalate/", ownership.escalate),
    path("intents/<uuid:intent_id>/check/", intent.check_now),
    path("approvals/", approving.waiting),
    path("approvals/<int:decision_id>/", approving.review),
    path("incidents/", incidents.index),
    path("incidents/<int:incident_id>/", incidents.show),
    path(
        "incidents/<int:incident_id>/review/", incidents.show, {"template": "incidents/review.html"}
    ),
    path("incidents/<int:incident_id>/acknowledge/", incidents.acknowledge),
    path("cases/reassign/", selecting.hand_over),
    path("views/", queue.save_view),
    path("plans/new/", selecting.plan),
    path("plans/<int:plan_id>/", plans.show),
    path("plans/<int:plan_id>/cancel/", plans.cancel),
    path("imports/<int:import_id>/", importing.dry_run),
    path("dashboard/", dashboard.show),
    path("channels/<str:name>/import/", importing.upload),
    path("channels/", channels.index),
    path("channels/<str:name>/", channels.show),
    path("channels/<str:name>/pause/", channels.pause),
    path("channels/<str:name>/resume/", channels.resume),
    path("audit/", trail.trail),
    path("audit/proof/", proof.show),
    path("audit/verify/", proof.verify),
    path("audit/checkpoint/", proof.checkpoint),
    path("suppressions/", suppressions.index),
    path("batches/", batches.index),
    path("batches/<int:batch_id>/", batches.show),
    path("manage/erase/", erasing.erase),
    path("manage/people/", people.index),
    path("manage/people/new/", people.edit),
    path("manage/people/<int:person_id>/", people.edit),
    path("manage/services/", services.index),
    path("manage/services/new/", services.edit),
    path("manage/services/<int:service_id>/", services.edit),
    path("manage/channels/new/", manage_channels.edit),
    path("manage/channels/<int:channel_id>/", manage_channels.edit),
    path("manage/tokens/", tokens.index),
    path("manage/tokens/<int:token_id>/revoke/", tokens.revoke),
    path("accounts/", two_factor.account),
    path("accounts/sso/", single_sign_on.begin),
    path("accounts/sso/callback/", single_sign_on.finish),
    path("accounts/login/", passwords.SignIn.as_view()),
    path("accounts/logout/", LogoutView.as_view()),
    path("accounts/password/", passwords.ChangePassword.as_view()),
    path("events/<str:name>", events.receive),
    path("metrics", metrics.show),
]

handler400 = errors.bad_request
handler404 = errors.not_found
handler500 = errors.server_error
