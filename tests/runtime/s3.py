"""A real S3-compatible server on loopback: conda-forge's SeaweedFS."""

import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from tests.runtime.helpers import wait_until
from webmine.infra import paths
from webmine.infra.embedded.binaries import install_packages

BUCKET = "logs"
COMPONENTS = ("master", "volume", "filer", "s3")


def install_seaweedfs(temporary_directory):
    binary_path = paths.get_cache_directory() / "seaweedfs/bin/weed"
    if not binary_path.exists():
        install_packages(["seaweedfs >=4.18,<5"], binary_path.parents[1], temporary_directory / "downloads")
    return binary_path


def find_free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def run_s3_server(directory):
    """Run the server in `directory`, and yield the environment variables for it and a boto3 client."""
    port_options = [f"-{component}.port{kind}" for component in COMPONENTS for kind in ("", ".grpc")]
    ports = dict(zip(port_options, find_free_ports(len(port_options)), strict=True))
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['-s3.port']}",
        "AWS_ACCESS_KEY_ID": "webmine",
        "AWS_SECRET_ACCESS_KEY": "only for tests",
        "AWS_DEFAULT_REGION": "us-east-1",
        "WEBMINE_UPLOADS_URL": f"s3://{BUCKET}/in",
    }
    options = ["-ip=127.0.0.1", "-s3", "-s3.port.iceberg=0", "-master.telemetry=false", "-master.electionTimeout=1s"]
    options += ["-master.volumeSizeLimitMB=64", "-volume.max=30", *(f"{name}={port}" for name, port in ports.items())]
    credentials = {name.lower(): value for name, value in variables.items() if "KEY" in name}
    client = boto3.client("s3", region_name="us-east-1", endpoint_url=variables["AWS_ENDPOINT_URL"], **credentials)

    def try_upload():
        with suppress(BotoCoreError, ClientError):
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            return client.put_object(Bucket=BUCKET, Key="someone-elses/file", Body=b"stays")

    command = [install_seaweedfs(directory), "server", f"-dir={directory}", *options]
    with subprocess.Popen(command, cwd=directory, env={**os.environ, **variables}, stderr=subprocess.DEVNULL) as server:
        try:
            assert wait_until(try_upload, timeout=120)
            yield variables, client
        finally:
            server.kill()
