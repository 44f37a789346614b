from django.urls import path

from console.pages.queue import bulk, listing, palette

urlpatterns = [
    path("", listing.queue, name="queue"),
    path("go/", palette.search, name="palette"),
    path("views/", listing.save_view, name="save_view"),
    path("cases/reassign/", bulk.hand_over, name="hand_over"),
    path("failures/dismiss/", bulk.dismiss, name="dismiss_many"),
    path("cases/answer/", bulk.answer, name="answer_many"),
    path("plans/new/", bulk.plan, name="new_plan"),
]
