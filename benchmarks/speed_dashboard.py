"""The benchmarks of `speed.py` that need a running dashboard: startup, an upload's import, pages and exports."""

import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from http.client import HTTPResponse
from pathlib import Path
from typing import Self
from urllib.parse import urljoin, urlsplit
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil

READER_COUNT, MEAN_THINK_SECONDS = 20, 3
IDLE_SECONDS = 1
LINK_PATTERN = re.compile(r'\s(?:href|hx-get)="([^"#]+)"')
DOWNLOAD_PATTERN = re.compile(r"csv|\.zip|\.json|\.html|\.xlsx|download", re.IGNORECASE)

type PageGetter = Callable[[str], tuple[float, bytes]]  # fetches a URL, and returns the seconds taken and the body


class Dashboard:
    """A running `webmine up`, and an HTTP client that is logged in to it."""

    def __enter__(self) -> Self:
        from django.contrib.auth.models import User
        from django.test import Client

        client = Client()
        client.force_login(User.objects.first() or User.objects.create_superuser("owner"))
        self.opener = build_opener(ProxyHandler({}))
        self.opener.addheaders = [("Cookie", "; ".join(f"{name}={c.value}" for name, c in client.cookies.items()))]
        start_time = time.perf_counter()
        command = [sys.executable, "-m", "webmine", "up", "--no-browser", "--port", "0"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.base_url = re.findall(r"http://\S+", self.process.stdout.readline())[0]
        self.startup_seconds = time.perf_counter() - start_time
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.communicate()

    def open_url(self, url: str) -> HTTPResponse:
        return self.opener.open(urljoin(self.base_url, url))

    def get_page(self, url: str) -> tuple[float, bytes]:
        start_time = time.perf_counter()
        body = self.open_url(url).read()
        return time.perf_counter() - start_time, body

    def find_processes(self, module: str) -> list[psutil.Process]:
        children = psutil.Process(self.process.pid).children(recursive=True)
        return [child for child in children if f"webmine.runtime.{module}" in child.cmdline()]

    def wait_until_idle(self, module: str) -> None:
        """Wait until the processes of `module` have loaded their kernels, which takes memory too."""
        while any(process.cpu_percent(IDLE_SECONDS) > 5 for process in self.find_processes(module)):
            pass

    def measure_peak_megabytes(self, module: str) -> float:
        """Return the highest resident memory that any process of `module` has had."""
        statuses = "".join(Path(f"/proc/{child.pid}/status").read_text() for child in self.find_processes(module))
        return max(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses))) / 1024


def benchmark_dashboard(monthly_logs: list[Path], command_seconds: float) -> Iterator[tuple[str, str, str]]:
    from apps.sites.models import get_site_by_name

    with Dashboard() as dashboard:
        yield "`webmine up`, until it is healthy", "5 s", f"{dashboard.startup_seconds:.1f} s"
        wait_for_jobs()
        seconds = wait_for_import(enqueue_upload("browser", monthly_logs[:1]))
        yield "a monthly log once uploaded", "1.3× the command", f"{seconds / command_seconds:.1f}×: {seconds:.1f} s"
        wait_for_jobs()

        site = get_site_by_name("large")
        first_times = crawl_pages(dashboard.get_page, site.get_absolute_url())
        title = f"{len(first_times)} pages on {site.session_count:,} sessions"
        yield f"{title}, the first time", "95% in 300 ms", format_latencies(first_times)
        repeated_times = {url: [dashboard.get_page(url)[0] for _ in range(3)] for url in first_times}
        yield f"{title}, again", "95% in 300 ms", format_latencies(repeated_times)
        job_id = enqueue_upload("concurrent", monthly_logs[:3])
        concurrent_times = read_pages_during_job(job_id, dashboard.get_page, list(first_times))
        yield f"with {READER_COUNT} readers during an import", "95% in 300 ms", format_latencies(concurrent_times)
        wait_for_jobs()
    for name in ("small", "large"):
        yield benchmark_export(name)


def benchmark_export(name: str) -> tuple[str, str, str]:
    """Uses a new dashboard, as memory that an earlier request has freed would hide the growth."""
    from apps.sites.models import get_site_by_name

    site = get_site_by_name(name)
    with Dashboard() as dashboard:
        wait_for_jobs()
        dashboard.wait_until_idle("web")
        measurement = measure_export(dashboard, f"{site.get_absolute_url()}sessions/?csv=sessions")
    return f"the CSV of {site.session_count:,} sessions", "constant memory", measurement


def measure_site_memory(name: str) -> str:
    """Start a dashboard, let it analyse the site `name`, and open each page that its Overview leads to."""
    from apps.sites.models import get_site_by_name

    with Dashboard() as dashboard:
        wait_for_jobs()
        latencies = format_latencies(crawl_pages(dashboard.get_page, get_site_by_name(name).get_absolute_url()))
        web, worker = dashboard.measure_peak_megabytes("web"), dashboard.measure_peak_megabytes("worker")
    return f"web {web:,.0f} MB, worker {worker:,.0f} MB; {latencies}"


def enqueue_upload(name: str, logs: list[Path]) -> int:
    """Enqueue an import as the last request of an upload does, and return the job's id."""
    from django.conf import settings

    from apps.ingestion.importing import enqueue_import
    from apps.sites.models import Site

    directory = Path(tempfile.mkdtemp(dir=settings.UPLOAD_DIR))
    for number, log in enumerate(logs):
        os.link(log, directory / str(number))
    return enqueue_import(Site.objects.create(name=name), directory, [log.name for log in logs]).job_id


def wait_for_import(job_id: int) -> float:
    """Return the seconds from the job's creation to its end."""
    from apps.jobs.models import Job

    while (job := Job.objects.get(pk=job_id)).active:
        time.sleep(0.2)
    assert not job.failed, job.error
    return (job.finished - job.created).total_seconds()


def wait_for_jobs() -> None:
    """Wait until the scheduler has enqueued the work that follows imports, and the workers have done it."""
    from django.db.models import F

    from apps.analysis.models import RefreshState
    from apps.jobs.models import Job
    from apps.sites.models import Site

    refreshed = RefreshState.objects.filter(data_version=F("site__data_version")).values("site")
    while Site.objects.filter(data_version__gt=0).exclude(pk__in=refreshed).exists():
        time.sleep(0.2)
    time.sleep(1)  # precomputation is enqueued after the refresh
    while Job.objects.filter(state__in=[Job.State.QUEUED, Job.State.RUNNING]).exists():
        time.sleep(0.2)


def crawl_pages(get_page: PageGetter, start_url: str) -> dict[str, list[float]]:
    """Fetch one URL for each kind of page and htmx fragment, and return the response time of each."""
    pending_urls, kinds, times = [start_url], {re.sub(r"\d+", "", start_url)}, {}
    for url in pending_urls:
        seconds, body = get_page(url)
        times[url] = [seconds]
        for link in (urljoin(url, unescape(href)) for href in LINK_PATTERN.findall(body.decode(errors="replace"))):
            kind = re.sub(r"\d+", "", urlsplit(link).path)
            if link.startswith(start_url) and kind not in kinds and not DOWNLOAD_PATTERN.search(link):
                kinds.add(kind)
                pending_urls.append(link)
    return times


def read_pages_during_job(job_id: int, get_page: PageGetter, urls: list[str]) -> dict[str, list[float]]:
    stop_event, times = threading.Event(), defaultdict(list)

    def simulate_reader(seed: int) -> None:
        rng = random.Random(seed)
        while not stop_event.wait(rng.expovariate(1 / MEAN_THINK_SECONDS)):
            url = rng.choice(urls)
            times[url].append(get_page(url)[0])

    with ThreadPoolExecutor(READER_COUNT) as pool:
        readers = [pool.submit(simulate_reader, seed) for seed in range(READER_COUNT)]
        wait_for_import(job_id)
        stop_event.set()
    for reader in readers:
        reader.result()
    return times


def format_latencies(times: dict[str, list[float]]) -> str:
    for url in sorted(times, key=lambda url: -np.median(times[url]))[:8]:
        print(f"  {1000 * np.median(times[url]):6.0f} ms {url[:100]}", file=sys.stderr)
    milliseconds = 1000 * np.concatenate(list(times.values()))
    median, percentile_95, maximum = np.percentile(milliseconds, [50, 95, 100])
    return f"median {median:.0f} ms, 95% in {percentile_95:.0f} ms, worst {maximum:.0f} ms"


def measure_export(dashboard: Dashboard, url: str) -> str:
    servers = dashboard.find_processes("web")

    def measure_memory() -> int:
        return sum(server.memory_info().rss for server in servers)

    initial_bytes, start_time, byte_count = measure_memory(), time.perf_counter(), 0
    peak_bytes, response = initial_bytes, dashboard.open_url(url)
    while block := response.read(2**20):
        byte_count, peak_bytes = byte_count + len(block), max(peak_bytes, measure_memory())
    seconds, extra_bytes = time.perf_counter() - start_time, peak_bytes - initial_bytes
    return f"{byte_count / 1e6:.0f} MB in {seconds:.1f} s, with {extra_bytes / 1e6:.0f} MB more memory"
