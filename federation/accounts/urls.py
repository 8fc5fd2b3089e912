from allauth.account import views as account_views
from allauth.socialaccount import views as social_views
from allauth.socialaccount.providers.openid_connect import views as oidc_views
from django.urls import include, path, re_path

from federation.accounts import api, views

# A subset of allauth's routes, without open signup or login by emailed code.
authentication_patterns = [
    path("sign-in/", account_views.login, name="account_login"),
    path("sign-out/", account_views.logout, name="account_logout"),
    path("account/inactive/", account_views.account_inactive, name="account_inactive"),
    path("account/reauthenticate/", account_views.reauthenticate, name="account_reauthenticate"),
    path("account/password/", account_views.password_change, name="account_change_password"),
    path("account/password/set/", account_views.password_set, name="account_set_password"),
    path("account/reset/", account_views.password_reset, name="account_reset_password"),
    path(
        "account/reset/sent/", account_views.password_reset_done, name="account_reset_password_done"
    ),
    path(
        "account/reset/done/",
        account_views.password_reset_from_key_done,
        name="account_reset_password_from_key_done",
    ),
    re_path(
        r"^account/reset/(?P<uidb36>[0-9A-Za-z]+)-(?P<key>.+)/$",
        account_views.password_reset_from_key,
        name="account_reset_password_from_key",
    ),
    path("account/two-factor/", include("allauth.mfa.urls")),
    path("oidc/", social_views.connections, name="socialaccount_connections"),
    path("oidc/cancelled/", social_views.login_cancelled, name="socialaccount_login_cancelled"),
    path("oidc/error/", social_views.login_error, name="socialaccount_login_error"),
    path("oidc/sign-up/", social_views.signup, name="socialaccount_signup"),
    path("oidc/<slug:provider_id>/", oidc_views.login, name="openid_connect_login"),
    path("oidc/<slug:provider_id>/callback/", oidc_views.callback, name="openid_connect_callback"),
]

urlpatterns = [
    *authentication_patterns,
    path("account/", views.show_account, name="account"),
    path("account/email/", views.change_email, name="email"),
    path("api-tokens/", views.manage_api_tokens, name="api-tokens"),
    path("api-tokens/<slug:key>/revoke/", views.revoke_api_token, name="revoke-api-token"),
    path("people/", views.manage_users, name="people"),
    path("people/<int:pk>/switch/", views.set_account_active, name="switch-account"),
    path("invitations/<int:pk>/withdraw/", views.withdraw_invitation, name="withdraw-invitation"),
    path("invitations/<slug:token>/", views.accept_invitation, name="invitation"),
    path("api/v1/invitations/<int:pk>/", api.InvitationDetailView.as_view()),
]
