"""Starts a temporary webmine and fuzzes its API: `python -m tests.fuzzing.api --max-examples 50`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.faults.installation import Installation
from tests.sessions.synthetic_traffic import simulate_visitors, write_log

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def fuzz_api(options):
    with tempfile.TemporaryDirectory() as name, Installation(Path(name, "home"), Path(name, "output")) as webmine:
        directory = Path(name)
        webmine.upload_log(write_log(directory / "access.log", simulate_visitors(200, days=20)))
        webmine.wait_until_idle()
        (directory / "schemathesis.toml").write_text(f'[parameters]\n"path.site_id" = {webmine.site_id}\n')
        command = [Path(sys.executable).with_name("schemathesis"), "run", "--checks", CHECKS, "--request-timeout", "60"]
        command += ["--header", f"Authorization: Bearer {webmine.token}", "--max-redirects", "0", *options]
        schema_url = f"http://127.0.0.1:{webmine.port}/api/v1/openapi.json"
        status = subprocess.run([*command, schema_url], cwd=directory, check=False).returncode
        webmine.wait_until_idle()
        server_output = webmine.output_path.read_text()
        print(server_output, file=sys.stderr)
        return status or "Traceback" in server_output


if __name__ == "__main__":
    sys.exit(fuzz_api(sys.argv[1:]))
