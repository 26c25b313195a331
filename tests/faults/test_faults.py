"""Faults injected at random moments of imports and undos. No line is lost or counted twice, and no job hangs.

FAULT_ROUNDS sets the number of faults and FAULT_SEED the random seed. The disk is filled only if the user may mount.
"""

import os
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from itertools import islice
from pathlib import Path

from apps.ingestion.tasks import undo_import
from apps.jobs.execution import CRASH_MESSAGE
from tests.faults import faults
from tests.faults.installation import Installation, mount_small_disk
from tests.maintenance.address_search import find_files_with_addresses
from tests.sessions.synthetic_traffic import simulate_visitors, write_log

ROUND_COUNT, SEED = int(os.environ.get("FAULT_ROUNDS", 10)), int(os.environ.get("FAULT_SEED", 1))
PROCESS_FAULTS = [
    faults.kill_worker,
    faults.kill_web_server,
    faults.kill_scheduler,
    faults.kill_redis,
    faults.delete_partition_cache,
    faults.kill_postgresql,
]
LINE_COUNTS_SQL = """
    SELECT sum(value::int), (SELECT sum(request_count) FROM storage_requestblock),
        (SELECT sum(id) FROM storage_session), (SELECT sum(id) FROM storage_page)
    FROM ingestion_import, jsonb_each_text(reasons) WHERE key <> 'DUPLICATE'
"""


class FaultInjector:
    """Moves a site between `base_state` (one log) and `extended_state` (plus an overlapping log) during faults."""

    def __init__(self, installation, directory, rng):
        self.installation, self.rng = installation, rng
        hits = sorted(simulate_visitors(300, days=3), key=lambda hit: hit.second)
        first_log = write_log(directory / "first", hits[:700])
        self.second_log = write_log(directory / "second", hits[500:])
        self.second_log_parts = (
            write_log(directory / "early", hits[500:1100]),
            write_log(directory / "late", hits[900:]),
        )
        self.event_counts, self.last_job_id = Counter(), 0

        installation.upload_log(first_log)
        installation.wait_until_idle()
        self.base_state = self.read_state()
        self.command_seconds = self.measure_seconds(lambda: self.start_import_command(self.second_log).wait())
        self.extended_state = self.read_state()
        self.job_seconds = self.measure_seconds(self.undo_imports)
        assert self.read_state() == self.base_state != self.extended_state

    def measure_seconds(self, function):
        start_time = time.monotonic()
        function()
        self.installation.wait_until_idle()
        return time.monotonic() - start_time

    def read_state(self):
        return self.installation.export_sessions(), self.installation.fetch_rows(LINE_COUNTS_SQL)

    def start_import_command(self, log):
        return self.installation.start_python("-m", "webmine", "import", "example", log)

    def upload_second_log(self):
        return self.installation.upload_log(self.second_log)

    def list_later_import_ids(self):
        return [pk for (pk,) in self.installation.fetch_rows("SELECT id FROM ingestion_import ORDER BY id OFFSET 1")]

    def undo_imports(self, import_ids=None):
        paths = [f"imports/{pk}/undo/" for pk in import_ids or self.list_later_import_ids()]
        return [self.installation.request_site_page(path, "POST") for path in paths]

    def restore_state(self, state):
        """Repeat the upload or the undo if necessary, as a user would after a failure."""
        if self.read_state() != state:
            self.upload_second_log() if state == self.extended_state else self.undo_imports()
            self.installation.wait_until_idle()
            assert self.read_state() == state

    def inject_during_job(self, fault):
        if len(self.list_later_import_ids()) > 1:  # each undo is its own transaction, and a fault may come between two
            self.restore_state(self.base_state)
            self.restore_state(self.extended_state)
        initial_state, import_ids = self.read_state(), self.list_later_import_ids()
        is_undo = initial_state == self.extended_state
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(lambda: self.undo_imports(import_ids) if is_undo else [self.upload_second_log()])
            time.sleep(self.job_seconds * self.rng.random() ** 2)  # mostly early, before the analyses start
            fault(self.installation, self.rng)
            statuses = {response.status for response in future.result()}
        assert statuses <= {0, 202, 302, 400, 503}, future.result()
        expected_state = self.base_state if is_undo else self.extended_state
        self.check_outcome(initial_state, expected_state, was_accepted=statuses <= {202, 302})

    def inject_during_command(self, fault):
        self.restore_state(self.base_state)
        command = self.start_import_command(self.second_log)
        time.sleep(self.command_seconds * self.rng.uniform(0.2, 0.9))
        fault(self.installation, self.rng)
        stderr = command.communicate()[1]
        assert "Traceback" not in stderr, stderr
        assert command.returncode <= 0 or stderr.startswith("webmine: ")
        self.check_outcome(self.base_state, self.extended_state, was_accepted=command.returncode == 0)

    def run_concurrent_imports(self):
        self.restore_state(self.base_state)
        commands = [self.start_import_command(log) for log in self.second_log_parts]
        time.sleep(self.command_seconds * self.rng.random())
        assert self.installation.upload_log(self.rng.choice(self.second_log_parts)).status == 202
        assert [(command.communicate()[1], command.returncode) for command in commands] == [("", 0), ("", 0)]
        self.check_outcome(self.extended_state, self.extended_state, may_fail=False)

    def undo_during_trail_run(self):
        self.restore_state(self.base_state)
        assert self.upload_second_log().status == 202
        time.sleep(self.job_seconds * self.rng.random())
        assert self.installation.request_site_page("trails/runs/keep/", "POST").status == 302
        self.undo_imports()
        self.check_outcome(self.base_state, self.base_state, may_fail=False)

    def check_outcome(self, initial_state, expected_state, was_accepted=True, may_fail=True):
        """Assert that the change was applied completely, or else not at all and with an error for the user."""
        self.installation.wait_until_idle()
        errors, state = self.collect_job_errors(), self.read_state()
        assert may_fail or not errors
        assert state in (initial_state, expected_state)
        assert state == expected_state or errors or not was_accepted
        self.event_counts["applied" if state == expected_state else "repeated"] += 1
        self.event_counts.update(errors)
        if state != expected_state:
            self.restore_state(expected_state)

    def collect_job_errors(self):
        """Return the errors of the jobs since the last call, and assert that the import history shows them."""
        jobs = self.installation.fetch_rows(f"""
            SELECT job.id, task, error, attempts, log_import.id FROM jobs_job job
            LEFT JOIN ingestion_import log_import ON job_id = job.id AND stored IS NULL
            WHERE job.id > {self.last_job_id}
        """)
        for job_id, task, error, attempts, import_id in jobs:
            self.last_job_id = max(job_id, self.last_job_id)
            self.event_counts["retried jobs"] += attempts > 1
            assert error != CRASH_MESSAGE, self.installation.output_path.read_text()[-5000:]
            if error and (import_id or task == undo_import.name):
                page = self.installation.request_site_page(f"imports/{import_id}/" if import_id else "imports/")
                assert error in unescape(page.text)
        return [error for _, _, error, _, _ in jobs if error]

    def generate_scenarios(self, can_fill_disk):
        """Yield all scenarios in random order, forever. `kill_dashboard` is slow, so only every fourth pass has it."""
        scenarios = [*PROCESS_FAULTS, faults.kill_command, self.run_concurrent_imports, self.undo_during_trail_run]
        scenarios += [faults.fill_disk] if can_fill_disk else []
        while True:
            yield from self.rng.sample(scenarios, len(scenarios))
            yield faults.kill_dashboard
            for _ in range(3):
                yield from self.rng.sample(scenarios, len(scenarios))

    def run_scenario(self, scenario):
        affects_commands = scenario in (faults.kill_postgresql, faults.fill_disk)
        if scenario in (self.run_concurrent_imports, self.undo_during_trail_run):
            scenario()
        elif scenario is faults.kill_command or (affects_commands and self.rng.random() < 0.25):
            self.inject_during_command(scenario)
        else:
            self.inject_during_job(scenario)
        self.event_counts[scenario.__name__] += 1


def test_sessions_after_each_fault_equal_those_of_a_clean_run(tmp_path):
    with tempfile.TemporaryDirectory() as directory:  # unlike `tmp_path`, short enough for a socket address
        home, output_path = Path(directory, "home"), tmp_path / "output"
        with mount_small_disk(home) as is_mounted, Installation(home, output_path) as installation:
            injector = FaultInjector(installation, tmp_path, random.Random(SEED))
            for number, scenario in enumerate(islice(injector.generate_scenarios(is_mounted), ROUND_COUNT), 1):
                print(time.strftime("%X"), number, scenario.__name__, flush=True)
                injector.run_scenario(scenario)
            print(dict(injector.event_counts))
            assert find_files_with_addresses(home / "services", home / "logs", output_path) == []
