from django.urls import path

from console.pages.manage import (
    channels,
    checklist,
    erasing,
    lifecycle,
    people,
    secrets,
    services,
    tokens,
)

urlpatterns = [
    path("manage/erase/", erasing.erase, name="erase"),
    path("manage/people/", people.index, name="people"),
    path("manage/people/new/", people.edit, name="new_person"),
    path("manage/people/<int:person_id>/", people.edit, name="edit_person"),
    path("manage/people/<int:person_id>/link/", people.invite, name="invite_person"),
    path("manage/services/", services.index, name="services"),
    path("manage/services/new/", services.edit, name="new_service"),
    path("manage/services/<int:service_id>/", services.edit, name="edit_service"),
    path(
        "manage/services/<int:service_id>/<slug:change>/", lifecycle.service, name="change_service"
    ),
    path(
        "manage/channels/<int:channel_id>/<slug:change>/", lifecycle.channel, name="change_channel"
    ),
    path("manage/start/", checklist.show, name="checklist"),
    path("manage/secrets/", secrets.index, name="secrets"),
    path("manage/secrets/<slug:name>/remove/", secrets.remove, name="remove_secret"),
    path("manage/channels/new/", channels.edit, name="new_channel"),
    path("manage/channels/<int:channel_id>/", channels.edit, name="edit_channel"),
    path("manage/tokens/", tokens.index, name="tokens"),
    path("manage/tokens/<int:token_id>/revoke/", tokens.revoke, name="revoke_token"),
]
