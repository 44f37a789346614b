from django.urls import path

from console.pages.outages import (
    channels,
    comparisons,
    importing,
    incidents,
    plans,
    probable,
    trial_send,
)

urlpatterns = [
    path("incidents/", incidents.index, name="incidents"),
    path("incidents/acknowledge/", incidents.acknowledge_many, name="acknowledge_many"),
    path("incidents/<int:incident_id>/", incidents.show, name="incident"),
    path(
        "incidents/<int:incident_id>/review/",
        incidents.show,
        {"template": "incidents/report.html"},
        name="incident_report",
    ),
    path("incidents/<int:incident_id>/acknowledge/", incidents.acknowledge, name="acknowledge"),
    path("plans/<int:plan_id>/", plans.show, name="plan"),
    path("plans/<int:plan_id>/cancel/", plans.cancel, name="cancel_plan"),
    path("imports/<int:import_id>/", importing.dry_run, name="import"),
    path("imports/<int:import_id>/probable/", probable.show, name="probable_matches"),
    path("imports/<int:import_id>/explain/", comparisons.explain_all, name="explain_all"),
    path("discrepancies/<int:discrepancy_id>/", comparisons.discrepancy, name="discrepancy"),
    path(
        "discrepancies/<int:discrepancy_id>/reassign/",
        comparisons.reassign,
        name="reassign_discrepancy",
    ),
    path("channels/<str:name>/compare/", comparisons.compare_now, name="compare_now"),
    path("channels/<str:name>/import/progress/", importing.progress, name="import_progress"),
    path("channels/", channels.index, name="channels"),
    path("channels/<str:name>/", channels.show, name="channel"),
    path("channels/<str:name>/import/", importing.upload, name="new_import"),
    path("channels/<str:name>/look-alikes/", channels.look_alikes, name="look_alikes"),
    path("channels/<str:name>/test/", trial_send.send, name="send_test"),
    path("channels/<str:name>/pause/", channels.pause, name="pause"),
    path("channels/<str:name>/resume/", channels.resume, name="resume"),
]
