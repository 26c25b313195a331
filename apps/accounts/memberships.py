"""Creating, changing and removing memberships."""

from django.db import transaction

from apps.accounts.models import Invitation
from apps.sites.models import Membership, Role


@transaction.atomic
def accept_invitation(invitation: Invitation, user_id: int) -> None:
    """Grant `invitation.role` to the user, unless they have a higher role, and delete `invitation`."""
    membership, _ = invitation.site.memberships.get_or_create(user_id=user_id, defaults={"role": invitation.role})
    Membership.objects.filter(pk=membership.pk, role__lt=invitation.role).update(role=invitation.role)
    invitation.delete()


@transaction.atomic
def change_role(membership: Membership, role: Role | None) -> None:
    """Set `role`, or with None remove the member. A former owner's links are deleted, as they would restore access."""
    if role != Role.OWNER:
        membership.site.invitations.filter(creator=membership.user).delete()
        membership.site.sharelinks.filter(creator=membership.user).delete()
    if role is None:
        _revoke_tokens(membership)
        membership.delete()
    else:
        membership.role = role
        membership.save(update_fields=["role"])


def _revoke_tokens(membership: Membership) -> None:
    """Tokens for all sites lose `membership.site` permanently, so that a new invitation does not reactivate them."""
    membership.user.tokens.filter(site=membership.site).delete()
    for token in membership.user.tokens.filter(site=None):
        token.revoked_sites.add(membership.site)
