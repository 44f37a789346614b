from django.contrib.auth.views import LogoutView
from django.urls import path

from console.accounts import passwords, single_sign_on, two_factor

urlpatterns = [
    path("accounts/", two_factor.account, name="account"),
    path("accounts/sso/", single_sign_on.begin, name="sso"),
    path("accounts/sso/callback/", single_sign_on.finish, name="sso_callback"),
    path("accounts/login/", passwords.SignIn.as_view(), name="sign_in"),
    path("accounts/logout/", LogoutView.as_view(), name="sign_out"),
    path("accounts/password/", passwords.ChangePassword.as_view(), name="change_password"),
]
