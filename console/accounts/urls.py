from django.contrib.auth.views import LogoutView
from django.urls import path

from console.accounts import (
    invitations,
    own_account,
    own_sessions,
    own_tokens,
    passwords,
    single_sign_on,
)

urlpatterns = [
    path("accounts/", own_account.account, name="account"),
    path("accounts/time-zone/", own_account.time_zone, name="time_zone"),
    path("accounts/phone/", own_account.new_phone, name="new_phone"),
    path("accounts/recovery/", own_account.recovery_codes, name="recovery_codes"),
    path("accounts/sessions/", own_sessions.index, name="own_sessions"),
    path("accounts/tokens/", own_tokens.index, name="own_tokens"),
    path("accounts/tokens/<int:token_id>/revoke/", own_tokens.revoke, name="revoke_own_token"),
    path("accounts/invitation/", invitations.accept, name="invitation"),
    path("accounts/sso/", single_sign_on.begin, name="sso"),
    path("accounts/sso/callback/", single_sign_on.finish, name="sso_callback"),
    path("accounts/login/", passwords.SignIn.as_view(), name="sign_in"),
    path("accounts/logout/", LogoutView.as_view(), name="sign_out"),
    path("accounts/password/", passwords.ChangePassword.as_view(), name="change_password"),
]
