"""Each server's log line for a request, written from its documentation and independently of the parser's formats."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

SITE = "www.example.org"
AGENTS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/141.0.0.0 Safari/537.36",
    "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 Version/18.6 Mobile/15E148",
    "curl/8.7.1",
)


@dataclass(frozen=True)
class Hit:
    time: datetime
    client: str
    url: str
    method: str = "GET"
    status: int = 200
    referrer: str = ""
    agent: str = AGENTS[0]

    @property
    def clf(self):
        return self.time.strftime("%d/%b/%Y:%H:%M:%S +0000")

    @property
    def iso(self):
        return self.time.strftime("%Y-%m-%dT%H:%M:%S")

    @property
    def request(self):
        return f"{self.method} {self.url} HTTP/1.1"

    @property
    def port(self):
        return 40_000 + int(self.time.timestamp()) % 20_000

    @property
    def socket(self):
        return f"[{self.client}]:{self.port}" if ":" in self.client else f"{self.client}:{self.port}"

    @property
    def path(self):
        return self.url.partition("?")[0]

    @property
    def query(self):
        return self.url.partition("?")[2] or "-"


def generate_hits(count, seed=0, page_count=30):
    """Yield `count` requests at distinct times, from IPv4 and IPv6 clients."""
    rng = random.Random(seed)
    time = datetime(2026, 10, 24, 23, 30, tzinfo=UTC)
    for _ in range(count):
        time += timedelta(seconds=rng.randint(1, 20))
        visitor = rng.randrange(count // 8 + 2)
        client = f"2001:db8:{visitor:x}::5" if visitor % 5 == 0 else f"100.64.{visitor // 250 % 250}.{visitor % 250}"
        page = rng.choice(["/docs/{}", "/menu/caf%C3%A9/{}", "/find?q=a%20b&n={}", "/static/{}.css"])
        yield Hit(
            time,
            client,
            page.format(rng.randrange(page_count)),
            rng.choice(["GET"] * 9 + ["POST"]),
            rng.choice([200] * 7 + [304, 404, 301]),
            rng.choice(["", f"https://{SITE}/docs/{rng.randrange(page_count)}"]),
            AGENTS[visitor % len(AGENTS)],
        )


def format_common(hit, client_prefix=None):
    return f'{client_prefix or hit.client + " - -"} [{hit.clf}] "{hit.request}" {hit.status} 512'


def format_combined(hit, client_prefix=None):
    return f'{format_common(hit, client_prefix)} "{hit.referrer or "-"}" "{hit.agent}"'


def format_proxy_manager(hit):
    return (
        f'[{hit.clf}] - {hit.status} {hit.status} - {hit.method} https {SITE} "{hit.url}" [Client {hit.client}] '
        f'[Length 512] [Gzip -] [Sent-to 10.0.0.7] "{hit.agent}" "{hit.referrer or "-"}"'
    )


def format_haproxy(hit, captured=""):
    return (
        f"{hit.client}:{hit.port} [{hit.clf[:20]}.000] www~ app/web1 0/0/1/4/5 {hit.status} 512 - - ---- 3/3/0/0/0 0/0 "
        f'{captured}"{hit.request}"'
    )


def format_envoy(hit):
    return (
        f'[{hit.iso}.000Z] "{hit.request}" {hit.status} - 0 512 4 3 "{hit.client},10.0.0.3" "{hit.agent}" '
        f'"cc21d9b0-cf5c-432b-8c7e-98aeb79{hit.port}" "{SITE}" "10.0.2.1:80"'
    )


def format_istio(hit):
    return (
        f'[{hit.iso}.000Z] "{hit.request}" {hit.status} - via_upstream - "-" 0 512 4 3 "-" "{hit.agent}" "cc21d9b0" '
        f'"{SITE}" "10.0.2.1:80" outbound|80||web.default.svc.cluster.local 10.0.2.2:5 10.0.2.2:80 {hit.socket} - web'
    )


def format_elb(hit):
    return (
        f"{hit.iso}.000000Z web {hit.client}:{hit.port} 10.0.0.1:80 0.000 0.002 0.000 {hit.status} {hit.status} 90 512 "
        f'"{hit.method} https://{SITE}:443{hit.url} HTTP/1.1" "{hit.agent}" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2'
    )


def format_alb(hit):
    return (
        f"h2 {format_elb(hit)} arn:aws:elasticloadbalancing:eu-west-1:000000000000:targetgroup/web/73e2 "
        f'"Root=1-5833-{hit.port}" "{SITE}" "-" 0 {hit.iso}.000000Z "forward" "-" "-" "10.0.0.1:80" "200" "-" "-"'
    )


def format_s3(hit):
    return (
        f"79a59df900b949e5 {SITE} [{hit.clf}] {hit.client} - 3E57{hit.port} WEBSITE.GET.OBJECT {hit.path[1:]} "
        f'"{hit.request}" {hit.status} - 512 512 7 6 "{hit.referrer or "-"}" "{hit.agent}" - s9lzHYrFp76Z= - - - -'
    )


def format_kinsta(hit):
    return (
        f'{SITE} {hit.client} [{hit.clf}] {hit.method} "{hit.url}" HTTP/2.0 {hit.status} "{hit.referrer or "-"}" '
        f'"{hit.agent}" 203.0.113.5 "/index.php" - 5.67 512 0.000 -'
    )


IIS_FIELDS = (
    "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) "
    "sc-status sc-substatus sc-win32-status time-taken"
)


def format_iis(hit):
    return (
        f"{hit.iso.replace('T', ' ')} 10.0.0.5 {hit.method} {hit.path} {hit.query} 443 - {hit.client} "
        f"{hit.agent.replace(' ', '+')} {hit.referrer or '-'} {hit.status} 0 0 15"
    )


CLOUDFRONT_FIELDS = (
    "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) "
    "cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes x-forwarded-for"
)


def build_cloudfront_values(hit):
    path, referrer, agent, query = (
        quote(value, safe="/:;,()?&=") for value in (hit.path, hit.referrer or "-", hit.agent, hit.query)
    )
    request_values = ["FRA56-P1", "512", hit.client, hit.method, "d111.cloudfront.net", path, str(hit.status)]
    return [
        *hit.iso.split("T"),
        *request_values,
        referrer,
        agent,
        query,
        "-",
        "Hit",
        f"{hit.port}==",
        SITE,
        "https",
        "90",
        "-",
    ]


def dump_json(value):
    return json.dumps(value, separators=(",", ":"))


def build_caddy_entry(hit):
    headers = {"User-Agent": [hit.agent], "Accept": ["*/*"]} | ({"Referer": [hit.referrer]} if hit.referrer else {})
    request = {"remote_ip": "10.0.0.9", "remote_port": str(hit.port), "client_ip": hit.client, "proto": "HTTP/2.0"}
    request |= {"method": hit.method, "host": SITE, "uri": hit.url, "headers": headers}
    response = {"size": 512, "status": hit.status, "resp_headers": {"Server": ["Caddy"]}}
    return {"request": request, "user_id": "", "duration": 0.002, **response}


def format_caddy(hit):
    envelope = {"level": "info", "ts": hit.time.timestamp(), "logger": "http.log.access", "msg": "handled request"}
    return dump_json(envelope | build_caddy_entry(hit))


def format_caddy_console(hit):
    level = "\x1b[34mINFO\x1b[0m"
    return f"{hit.time:%Y/%m/%d %H:%M:%S}.000\t{level}\thttp.log.access.log0\thandled request\t" + json.dumps(
        build_caddy_entry(hit)
    )


def format_traefik(hit):
    entry = {"ClientAddr": hit.socket, "ClientHost": hit.client, "DownstreamContentSize": 512}
    entry |= {"DownstreamStatus": hit.status, "RequestHost": SITE, "RequestMethod": hit.method, "RequestPath": hit.url}
    headers = {"request_Referer": hit.referrer, "request_User-Agent": hit.agent}
    return dump_json(entry | {"StartUTC": f"{hit.iso}Z", "level": "info", "msg": "", **headers, "time": f"{hit.iso}Z"})


def format_cloudflare(hit):
    request = {"Host": SITE, "Method": hit.method, "Referer": hit.referrer, "URI": hit.url, "UserAgent": hit.agent}
    edge = {"EdgeResponseStatus": hit.status, "EdgeStartTimestamp": int(hit.time.timestamp()) * 10**9}
    return dump_json({"ClientIP": hit.client} | {f"ClientRequest{key}": value for key, value in request.items()} | edge)


def format_google_cloud(hit):
    request = {"requestMethod": hit.method, "requestUrl": f"https://{SITE}{hit.url}", "status": hit.status}
    request |= {"userAgent": hit.agent, "remoteIp": hit.client} | ({"referer": hit.referrer} if hit.referrer else {})
    return dump_json({"httpRequest": request, "resource": {"type": "http_load_balancer"}, "timestamp": f"{hit.iso}Z"})


def format_vercel(hit):
    proxy = {"timestamp": int(hit.time.timestamp()) * 1000, "method": hit.method, "host": SITE, "path": hit.url}
    proxy |= {"userAgent": [hit.agent], "statusCode": hit.status, "clientIp": hit.client}
    proxy |= {"referer": hit.referrer} if hit.referrer else {}
    entry = {"deploymentId": "dpl_1", "source": "lambda", "host": "shop-abc123.example.org", "path": "/[slug]"}
    return dump_json(entry | {"timestamp": proxy["timestamp"] + 9, "level": "info", "proxy": proxy})


def format_nginx_json(hit):
    entry = {"time_local": hit.clf, "remote_addr": hit.client, "remote_user": "", "request": hit.request}
    response = {"status": str(hit.status), "body_bytes_sent": "512", "request_time": "0.004"}
    return dump_json(entry | response | {"http_referer": hit.referrer, "http_user_agent": hit.agent})


def format_elastic(hit):
    http = {"request": {"method": hit.method, "referrer": hit.referrer}, "response": {"status_code": hit.status}}
    unrelated_objects = {
        "host": {"name": "web1", "ip": ["10.0.0.5"]},
        "destination": {"ip": "10.0.0.5"},
        "agent": {"type": "beat"},
    }
    visitor = {"source": {"ip": hit.client}, "url": {"original": hit.url}, "user_agent": {"original": hit.agent}}
    return dump_json({"@timestamp": f"{hit.iso}.000Z", **unrelated_objects, "http": http, **visitor})


def format_table_row(hit):
    return f'{hit.iso}Z,{hit.client},{hit.method},{hit.url},{hit.status},{hit.referrer},"{hit.agent}"'


@dataclass(frozen=True)
class Server:
    format: str  # the name of the format that parses it
    format_line: Callable[[Hit], str]
    header: tuple[str, ...] = ()
    missing_fields: tuple[str, ...] = ()

    def format_lines(self, hits):
        return [*self.header, *map(self.format_line, hits)]


CLF = "Common or combined"
INGRESS = " 412 0.004 [default-web-80] [] 10.1.0.7:8080 512 0.004 200 9f3c1e0b5a7d"
SERVERS = {
    "combined": Server(CLF, format_combined),
    "common": Server(CLF, format_common, missing_fields=("referrer", "agent")),
    "virtual host": Server(CLF, lambda hit: f"{SITE}:443 {format_combined(hit)}"),
    "nginx behind a proxy": Server(CLF, lambda hit: f'{format_combined(hit, "10.0.0.3 - -")} "{hit.client}, 10.0.0.2"'),
    "ingress-nginx": Server(CLF, lambda hit: f"{format_combined(hit)}{INGRESS}{hit.port}"),
    "Traefik text": Server(CLF, lambda hit: f'{format_combined(hit)} {hit.port} "web@docker" "http://10.0.0.7:80" 3ms'),
    "Nginx Proxy Manager": Server("Nginx Proxy Manager", format_proxy_manager),
    "HAProxy": Server("HAProxy", format_haproxy, missing_fields=("referrer", "agent")),
    "HAProxy with headers": Server(
        "HAProxy", lambda h: format_haproxy(h, f"{{{SITE}|{h.agent}}} "), missing_fields=("referrer",)
    ),
    "Envoy": Server("Envoy", format_envoy, missing_fields=("referrer",)),
    "Istio": Server("Envoy (Istio)", format_istio, missing_fields=("referrer",)),
    "ALB": Server("AWS ALB", format_alb, missing_fields=("referrer",)),
    "ELB": Server("AWS ELB", format_elb, missing_fields=("referrer",)),
    "Kinsta": Server("Kinsta", format_kinsta),
    "S3": Server("AWS S3", format_s3),
    "IIS": Server("IIS (W3C)", format_iis, ("#Software: Microsoft Internet Information Services 10.0", IIS_FIELDS)),
    "CloudFront": Server(
        "CloudFront",
        lambda hit: "\t".join(build_cloudfront_values(hit)),
        ("#Version: 1.0", f"#Fields: {CLOUDFRONT_FIELDS}"),
    ),
    "CloudFront JSON": Server(
        "CloudFront (JSON)",
        lambda hit: dump_json(dict(zip(CLOUDFRONT_FIELDS.split(), build_cloudfront_values(hit), strict=True))),
    ),
    "Caddy": Server("Caddy", format_caddy),
    "Caddy console": Server("Caddy", format_caddy_console),
    "Traefik JSON": Server("Traefik", format_traefik),
    "Cloudflare": Server("Cloudflare", format_cloudflare),
    "Google Cloud": Server("Google Cloud", format_google_cloud),
    "Vercel": Server("Vercel", format_vercel),
    "nginx JSON": Server("JSON", format_nginx_json),
    "Elastic Common Schema": Server("JSON", format_elastic),
    "table": Server("Table", format_table_row, ("Time,IP address,Method,URL,Status,Referrer,User agent",)),
}
WRAPPERS = {
    "syslog": lambda line: f"Oct  4 23:30:17 web1.example.net nginx[77]: {line}",
    "rsyslog": lambda line: f"2026-10-24T23:30:17.123456+00:00 web1 nginx: {line}",
    "RFC 5424": lambda line: f'<190>1 2026-10-24T23:30:17Z web1 nginx 77 - [meta id="1"] {line}',
    "Docker": lambda line: dump_json({"log": line + "\n", "stream": "stdout", "time": "2026-10-24T23:30:17.1Z"}),
    "journald": lambda line: dump_json({"_HOSTNAME": "web1", "MESSAGE": line}),
    "journald, short-full": lambda line: f"Sat 2026-10-24 23:30:17 UTC web1 nginx[77]: {line}",
    "journald, short-unix": lambda line: f"1792884617.000000 web1 nginx[77]: {line}",
    "journald, short-monotonic": lambda line: f"[   12.000345] web1 nginx[77]: {line}",
    "journald, verbose": lambda line: f"    MESSAGE={line}",
    "journald, json-pretty": lambda line: json.dumps({"_PID": "7", "MESSAGE": line}, separators=(",\t", " : ")),
    "journald, json-seq": lambda line: "\x1e" + dump_json({"MESSAGE": line}),
    "Compose": lambda line: f"\x1b[36mweb-1  | \x1b[0m{line}",
    "Compose with times": lambda line: f"web-1  | 2026-10-24T23:30:17.123456789Z {line}",
    "Kubernetes": lambda line: f"2026-10-24T23:30:17.123456789Z stdout F {line}",
    "kubectl": lambda line: f"[pod/web-7d9c/nginx] {line}",
}
ERROR_LINES = (
    '2026/10/24 23:29:58 [error] 7#7: *1 open() "/srv/x" failed (2: No such file or directory), client: 100.64.9.9, '
    'server: example.org, request: "GET /x?token=hunter2 HTTP/1.1", host: "example.org", referrer: "https://a.test/"',
    "[Sat Oct 24 23:30:17.123456 2026] [auth_basic:error] [pid 7] [client 2001:db8:9::9:40017] AH01618: user hunter2 "
    "not result: /x",
    '[24/Oct/2026:23:30:17 +0000] 100.64.9.9 TLSv1.3 TLS_AES_256_GCM_SHA384 "GET /x HTTP/1.1" 512',
    '{"level":"error","ts":1792884617.2,"logger":"http.log.error","msg":"dial tcp: refused","request":{"remote_ip":'
    '"100.64.9.9","method":"GET","uri":"/x","headers":{"Cookie":["a=hunter2"]}},"status":502,"err_id":"x"}',
    '{"time":"2026-10-24T23:30:17Z","level":"error","client":"100.64.9.9","request":"GET /x HTTP/1.1","msg":"no file"}',
    '{"level":"info","time":"2026-10-24T23:30:17Z","msg":"config loaded","path":"/etc/app.yml","host":"web1"}',
    "100.64.9.9:40017 [24/Oct/2026:23:30:17.120] www/1: SSL handshake failure",
)
