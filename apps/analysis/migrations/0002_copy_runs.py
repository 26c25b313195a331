"""Copies profiles, trail runs and profile runs into this app, and redirects their jobs to its tasks.

Trail runs keep their ids. The ids of profile runs overlap those, so they are offset and remain in `former_id`.
"""

from django.db import migrations

ID_OFFSET = """(
    SELECT greatest(trails.last_value, profiles.last_value)
    FROM trails_trailrun_id_seq AS trails, profiles_profilerun_id_seq AS profiles
)"""

COPY_PROFILES = """
    INSERT INTO analysis_profilesettings (site_id, parameters) SELECT site_id, parameters FROM profiles_choice;
    INSERT INTO analysis_profilestream (site_id, state) SELECT site_id, state FROM profiles_stream;
    INSERT INTO analysis_profile (id, site_id, number, name, colour, hidden, merged_into_id, signature, current)
    SELECT id, site_id, number, name, colour, hidden, merged_into_id, signature, current FROM profiles_profile;
    SELECT setval('analysis_profile_id_seq', last_value) FROM profiles_profile_id_seq;
"""

COPY_RUNS = f"""
    INSERT INTO analysis_result (
        id, analysis, site_id, job_id, segment, parameters, created, data_version, key, name, is_pinned, blocks, metadata
    )
    SELECT id, 'trails', site_id, job_id, segment, parameters, created, version, '', name, NOT automatic, ARRAY[nodes],
        jsonb_build_object('search', basis, 'trail_count', trails)
    FROM trails_trailrun;

    INSERT INTO analysis_result (
        id, former_id, analysis, site_id, job_id, segment, parameters, created, data_version, key, name, is_pinned,
        blocks, metadata
    )
    SELECT id + {ID_OFFSET}, id, 'profiles', site_id, job_id, segment, parameters, created, version, '', '', kept,
        ARRAY[labels, cells],
        jsonb_build_object(
            'session_count', sessions, 'presented_count', presented, 'common_depth', dropped,
            'profiles', (
                SELECT coalesce(jsonb_agg(
                    jsonb_build_object('number', number, 'sessions', a.sessions, 'route', route, 'interest', interest)
                    ORDER BY a.sessions DESC, a.id
                ), '[]')
                FROM profiles_appearance AS a JOIN profiles_profile AS p ON p.id = a.profile_id WHERE a.run_id = run.id
            )
        )
    FROM profiles_profilerun AS run;

    SELECT setval('analysis_result_id_seq', 2 * {ID_OFFSET});
"""

RENAME_JOBS = f"""
    UPDATE jobs_job SET task = 'analysis.compute_pinned_result', arguments = jsonb_build_object(
        'result_id', (arguments->>'run_id')::bigint + CASE WHEN task ~ 'profiles' THEN {ID_OFFSET} ELSE 0 END
    ) WHERE task IN ('webmine.apps.trails.tasks.mine', 'webmine.apps.profiles.tasks.mine_kept');

    UPDATE jobs_job SET task = 'analysis.compute_result', arguments = jsonb_build_object(
        'analysis', CASE WHEN arguments #> '{{segments,1}}' IS NULL THEN split_part(task, '.', 3) ELSE 'changes' END,
        'segment', coalesce(arguments #> '{{segments,0}}', '{{}}'),
        'parameters', coalesce(
            arguments #> '{{segments,1}}',
            arguments->'parameters',
            (SELECT parameters FROM profiles_choice WHERE site_id = jobs_job.site_id AND task ~ 'profiles'),
            '{{}}'
        )
    ) WHERE task IN (
        'webmine.apps.trails.tasks.refresh', 'webmine.apps.profiles.tasks.refresh', 'webmine.apps.findings.tasks.answer'
    );
"""

# A restore runs all migrations in one transaction, and PostgreSQL alters no table that has pending constraint checks.
CHECK_CONSTRAINTS = "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED;"


class Migration(migrations.Migration):
    dependencies = [("analysis", "0001_initial"), ("profiles", "0001_initial"), ("trails", "0001_initial")]
    operations = [migrations.RunSQL([COPY_PROFILES, COPY_RUNS, RENAME_JOBS, CHECK_CONSTRAINTS])]
