from django.urls import path

from console.pages.reports import batches, dashboard, suppressions, trail, verification

urlpatterns = [
    path("dashboard/", dashboard.show, name="dashboard"),
    path("audit/", trail.trail, name="audit"),
    path("audit/proof/", verification.show, name="verification"),
    path("audit/verify/", verification.verify, name="verify"),
    path("audit/checkpoint/", verification.checkpoint, name="checkpoint"),
    path("suppressions/", suppressions.index, name="suppressions"),
    path("suppressions/<int:suppression_id>/send/", suppressions.send, name="send_look_alike"),
    path("batches/", batches.index, name="batches"),
    path("batches/<int:batch_id>/", batches.show, name="batch"),
]
