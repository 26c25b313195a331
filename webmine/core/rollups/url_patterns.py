"""The URLs that rollups treat specially: log-in forms, probes and private files."""

import polars as pl

from webmine.core.base.frames import map_distinct

LOGIN_PATH = (
    r"(?i)/(?:wp-login|xmlrpc)\.php$|/administrator(?:/index\.php|/)?$"
    r"|/(?:user_?)?(?:log[-_]?[io]n|sign[-_]?in|login_check)(?:\.[a-z]{2,4}|/)?$"
    r"|/(?:my-account|auth/callback/credentials)/?$"
)
# These names have other uses too, so only a post that is refused counts.
AMBIGUOUS_LOGIN_PATH, REFUSED_LOGIN_STATUSES = r"(?i)/(?:sessions?|token|auth|authenticate)/?$", [400, 401, 422, 429]
JETPACK_QUERY = "(?:^|&)for=jetpack"  # this WordPress plugin's service posts to xmlrpc.php
# Scanners list WordPress's user names with this query, and security plugins reject it with a 500, wp_die's default.
USER_PROBE_QUERY, USER_PROBE_URL = r"^author=[0-9]+$", "/?author=…"
# Files that hold credentials, source history, data or logs.
SENSITIVE_PATH = (
    r"(?i)/\.env(?:[._-][\w.-]+)?$|/\.(?:git|svn|hg|aws|ssh)/[^?]*[^/?]$|/\.(?:htpasswd|npmrc|netrc|\w+_history)$"
    r"|/id_(?:rsa|ed25519)$|/(?:master|server|private|privkey)\.(?:key|pem)$|/(?:error|access|debug)[_-]log$"
    r"|/config/(?:database|secrets|parameters)\.ya?ml$|^/[a-z0-9.-]+\.(?:com|org|net)\.(?:zip|tar\.gz)$"
    r"|\.(?:log(?:\.[0-9]+)?|sql|dump|sqlite3?|bak|wpress)(?:\.(?:gz|bz2|xz|zip|tar\.gz))?$"
    r"|\.(?:php|ya?ml|config)(?:~|[._](?:old|orig|save|swp|backup|txt))$"
    r"|/(?:[^/]*(?:backup|dump)[^/]*|(?:backups?|updraft)/[^/]+|www|wwwroot|public_html|htdocs|site|db|database)"
    r"\.(?:zip|tar|gz|tgz|tar\.gz|rar|7z)$"
)


def match_urls(urls: pl.Series, pattern: str) -> pl.Series:
    return map_distinct(urls, lambda values: values.str.contains(pattern).fill_null(False).to_frame()).to_series()
