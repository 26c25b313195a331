"""The URLs of authentication and of a site's members."""

from django.contrib.auth.views import LogoutView
from django.urls import include, path

from apps.accounts.models import Invitation
from apps.accounts.views import authentication, members
from apps.sites.models import ShareLink

app_name = "accounts"
site_patterns = [
    path("", members.list_members, name="people"),
    path("members/<int:pk>/", members.update_member, name="member"),
    path("invitations/", members.create_invitation, name="invite"),
    path("invitations/<int:pk>/revoke/", members.revoke_link, {"model": Invitation}, name="uninvite"),
    path("links/", members.create_share_link, name="share"),
    path("links/<int:pk>/sessions/", members.set_session_sharing, name="session_sharing"),
    path("links/<int:pk>/revoke/", members.revoke_link, {"model": ShareLink}, name="unshare"),
]
urlpatterns = [
    path("login/", authentication.LoginView.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("password/", authentication.PasswordChangeView.as_view(), name="password"),
    path("setup/<str:token>/", authentication.create_administrator, name="setup"),
    path("invitation/<slug:secret>/", authentication.open_invitation, name="invitation"),
    path("shared/<slug:secret>/", authentication.open_share_link, name="shared"),
    path("sites/<int:site_id>/settings/people/", include(site_patterns)),
]
