from django.urls import path

from console.pages.intent import approving, casework, confirmations, message, ownership

urlpatterns = [
    path("intents/<uuid:intent_id>/", casework.show, name="intent"),
    path("intents/<uuid:intent_id>/settle/", casework.settle, name="settle"),
    path("intents/<uuid:intent_id>/answer/", casework.answer, name="answer"),
    path("intents/<uuid:intent_id>/comment/", casework.comment, name="comment"),
    path(
        "intents/<uuid:intent_id>/files/<int:attachment_id>/",
        casework.attachment,
        name="attachment",
    ),
    path("intents/<uuid:intent_id>/check/", casework.check_now, name="check_now"),
    path("intents/<uuid:intent_id>/message/", message.show, name="message"),
    path("intents/<uuid:intent_id>/message/html/", message.html, name="message_html"),
    path("intents/<uuid:intent_id>/decide/<str:action>/", confirmations.decide, name="decide"),
    path("intents/<uuid:intent_id>/retry/", confirmations.retry, name="retry"),
    path("intents/<uuid:intent_id>/cancel/", confirmations.cancel, name="cancel"),
    path("intents/<uuid:intent_id>/reassign/", ownership.reassign, name="reassign"),
    path("intents/<uuid:intent_id>/take/", ownership.take, name="take"),
    path("intents/<uuid:intent_id>/dismiss/", ownership.dismiss, name="dismiss"),
    path("intents/<uuid:intent_id>/escalate/", ownership.escalate, name="escalate"),
    path(
        "intents/<uuid:intent_id>/evidence/<int:evidence_id>/withdraw/",
        confirmations.withdraw_evidence,
        name="withdraw_evidence",
    ),
    path("approvals/", approving.waiting, name="approvals"),
    path("approvals/<int:decision_id>/", approving.review, name="approval"),
]
