"""Mining a site's profiles and matching them to its `Profile` rows. Segments filter by them."""

from collections import Counter
from dataclasses import replace
from itertools import count

from apps.analysis.base import Analysis, AnalysisOutput, ProgressCallback, register_analysis
from apps.analysis.models import Profile, ProfileStream, get_profile_parameters
from apps.analysis.profile_data import read_mining_sample
from apps.sites.models import Site
from webmine.charts.colours import COLOURS
from webmine.core.base import limits
from webmine.core.profiles.classifier import CLASSIFIER_SCHEMA
from webmine.core.profiles.identity import KnownProfile
from webmine.core.profiles.labels import remap_labels
from webmine.core.profiles.naming import NAMING_VERSION
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.result import MinedProfile
from webmine.core.segments.segment import Segment
from webmine.infra.database import fetch_binary_rows


class ProfileAnalysis(Analysis[ProfileParameters]):
    """Always covers the whole site. `apps.analysis.profiles.ProfileRun` reads its output."""

    name = "profiles"
    parameter_type = ProfileParameters

    def get_default_parameters(self, site: Site) -> ProfileParameters:
        return get_profile_parameters(site)

    def get_default_segment(self, site: Site) -> Segment:
        return Segment()

    def compute(
        self, site: Site, segment: Segment, parameters: ProfileParameters, report: ProgressCallback
    ) -> AnalysisOutput:
        from webmine.core.profiles.miner import mine_profiles

        stream = ProfileStream.objects.filter(site=site)
        stream.select_for_update().only("pk").get_or_create(site=site)
        report(0, "Reading the sessions")
        sample = read_mining_sample(site)
        [(state,)] = fetch_binary_rows(stream.values_list("state"))
        has_site_parameters = parameters == get_profile_parameters(site)
        rows = {profile.number: profile for profile in site.profiles.all()}
        known_profiles = [
            KnownProfile(number, row.signature, row.current, is_pinned=row.is_named and has_site_parameters)
            for number, row in rows.items()
        ]
        mined = mine_profiles(
            sample, parameters, state, lambda fraction: report(0.1 + 0.8 * fraction, "Finding profiles"), known_profiles
        )
        profiles = _store_profiles(site, mined.profiles, rows, update_rows=has_site_parameters)
        if has_site_parameters:
            stream.update(state=mined.state)

        numbers = {index: profile.number for index, profile in enumerate(profiles)}
        classifier = CLASSIFIER_SCHEMA.to_frame()
        if mined.classifier:
            class_numbers = remap_labels(mined.classifier.class_labels, numbers)
            classifier = replace(mined.classifier, class_labels=class_numbers).to_frame()
        cells = mined.cells.with_columns(profile=remap_labels(mined.cells["profile"].to_numpy(), numbers))
        snapshots = [
            {
                "number": row.number,
                "sessions": round(match.session_count * site.session_count / len(sample)),
                "route": match.route,
                "interest": match.interest,
                "stability": match.stability,
            }
            for row, match in zip(profiles, mined.profiles, strict=True)
        ]
        metadata = {
            "session_count": site.session_count,
            "sample_size": len(sample),
            "presented_count": len(sample) - mined.resumed_at,
            "common_depth": mined.common_depth,
            "profiles": snapshots,
        }
        return AnalysisOutput([classifier, cells], metadata)


PROFILES = register_analysis(ProfileAnalysis())


def _store_profiles(
    site: Site, mined_profiles: list[MinedProfile], rows: dict[int, Profile], *, update_rows: bool
) -> list[Profile]:
    """Return the `Profile` of each of `mined_profiles`. Existing `rows` change only if `update_rows` is set.

    Names and colours are distinct. On a collision the owner's profiles keep theirs, then those of the previous run.
    """
    new_numbers = count(max(rows, default=0) + 1)
    profiles = [
        Profile(site=site, number=next(new_numbers)) if mined.key is None else rows[mined.key]
        for mined in mined_profiles
    ]
    settled = [row for row in rows.values() if row.is_named]
    pairs = zip(profiles, mined_profiles, strict=True)
    for profile, mined in sorted(pairs, key=lambda pair: (pair[0].pk is None, not pair[0].current)):
        if profile.pk and not update_rows:
            settled.append(profile)
            continue
        changes: dict[str, object] = {"current": update_rows}
        if mined.stability is not None or not profile.pk:  # a profile that is only retained must not drift
            changes["signature"] = mined.signature
        if not profile.is_named:
            changes |= _resolve_collisions(profile, mined.names, settled)
            settled.append(profile)
        elif not _has_current_naming(profile):
            changes["generated_name"] = mined.names[0][: limits.MAX_PROFILE_NAME_LENGTH]
        for field, value in changes.items():
            setattr(profile, field, value)
        profile.save(update_fields=changes if profile.pk else None)  # the owner may edit other fields meanwhile
    if update_rows:
        site.profiles.exclude(pk__in=[profile.pk for profile in profiles]).update(current=False)
    return profiles


def _has_current_naming(profile: Profile) -> bool:
    return bool(profile.pk and profile.signature.get("naming_version") == NAMING_VERSION)


def _resolve_collisions(profile: Profile, names: list[str], others: list[Profile]) -> dict[str, object]:
    """Return a new `name` and `colour` for `profile`, each only if it has none or one of `others` has the same.

    A name from an earlier `NAMING_VERSION` is also replaced.
    """
    used_names, colour_counts = {other.name for other in others}, Counter(other.colour for other in others)
    changes: dict[str, object] = {}
    if not _has_current_naming(profile) or profile.name in used_names:
        candidates = (name[: limits.MAX_PROFILE_NAME_LENGTH] for name in [*names, f"{names[0]} ({profile.number})"])
        changes["name"] = next((name for name in candidates if name not in used_names), f"Profile {profile.number}")
    least_used_colour = min(range(len(COLOURS)), key=colour_counts.__getitem__)
    if not profile.pk or (colour_counts[profile.colour] and not colour_counts[least_used_colour]):
        changes["colour"] = least_used_colour
    return changes
