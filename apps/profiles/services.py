"""Operations that change profiles and a site's mining parameters."""

from django.db import transaction
from django.db.models import Case, F, Q, When

from apps.analysis.analyses import PROFILES
from apps.analysis.models import Profile, ProfileSettings, Result
from apps.analysis.tasks import enqueue_default_result
from apps.sites.models import Site
from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.profiles.parameters import ProfileParameters


def rename_profile(profile: Profile, name: str) -> None:
    """A named profile lasts until `remove_name`."""
    rows = Profile.objects.filter(pk=profile.pk)
    generated_name = Case(When(is_named=False, then=F("name")), default=F("generated_name"))
    rows.update(name=_clean_profile_name(name), is_named=True, generated_name=generated_name)


def remove_name(profile: Profile) -> None:
    """Restore the generated name. The profile then lasts only while mining finds it."""
    name = profile.generated_name or f"Profile {profile.number}"
    Profile.objects.filter(pk=profile.pk, is_named=True).update(name=name, is_named=False, generated_name="")


@transaction.atomic
def rename_trial_profile(run: Result, number: int, name: str) -> None:
    """The name applies only to `run`, until `adopt_run`."""
    run = Result.objects.select_for_update().get(pk=run.pk)
    run.metadata["names"] = run.metadata.get("names", {}) | {str(number): _clean_profile_name(name)}
    run.save(update_fields=["metadata"])


def _clean_profile_name(name: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= limits.MAX_PROFILE_NAME_LENGTH or "\0" in name:
        raise UserError(f"A profile’s name must have 1 to {limits.MAX_PROFILE_NAME_LENGTH} characters.", field="name")
    return name


def set_hidden(profile: Profile, hidden: bool) -> None:
    Profile.objects.filter(pk=profile.pk).update(hidden=hidden)


def merge_profiles(profile: Profile, into: Profile) -> None:
    """Make `profile`, and all profiles that are merged with it, count as `into`."""
    source, target = profile.merge_target, into.merge_target
    if source == target:
        raise UserError("A profile cannot be merged into itself. Choose another.")
    Profile.objects.filter(Q(pk=source.pk) | Q(merged_into=source)).update(merged_into=target)


def unmerge_profile(profile: Profile) -> None:
    Profile.objects.filter(pk=profile.pk).update(merged_into=None)


@transaction.atomic
def adopt_parameters(site: Site, parameters: ProfileParameters) -> None:
    """Store `parameters` as the site's, for this and every later import, and enqueue mining."""
    ProfileSettings.objects.update_or_create(site=site, defaults={"parameters": parameters.to_dict()})
    enqueue_default_result(PROFILES, site)


@transaction.atomic
def adopt_run(run: Result) -> None:
    """Adopt the parameters of `run`, and the names that were given in it."""
    if names := run.metadata.pop("names", None):
        for profile in run.site.profiles.filter(number__in=names):
            rename_profile(profile, names[str(profile.number)])
        run.save(update_fields=["metadata"])
    adopt_parameters(run.site, ProfileParameters.from_mapping(run.parameters))
