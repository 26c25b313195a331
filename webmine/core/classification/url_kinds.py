"""Classifying URLs by their text alone: as pages, assets or downloads, and as probes that scanners request."""

import polars as pl

from webmine.core.classification.page_keys import match_rule
from webmine.core.classification.rules import Rules
from webmine.core.classification.wildcards import match_patterns, strip_hosts

# `style`: a style or script. `image`: an image or font. Browsers load those two to show a page.
# `icon`: what browsers and feed readers request on their own. `call`: a feed or a background call.
URL_KIND = pl.Enum(["page", "download", "style", "image", "icon", "call", "file", "marked"])
RENDERING_KINDS = ["style", "image"]

EXTENSIONS = {
    "style": "css js mjs cjs wasm htc axd",
    "image": "png jpg jpe jpeg jfif gif webp avif heic svg svgz cur bmp tif tiff xbm xpm woff woff2 ttf otf eot",
    "icon": "ico map webmanifest",
    "call": "json jsonp rss atom rdf",
    "file": "xml xsl txt log vtt srt swf class mp4 m4v m4s m3u8 mpd ts webm ogg ogv oga mov avi mpg mpeg wmv flv "
    "mp3 m4a aac flac wav au mid",
    "download": "pdf ps eps epub doc docx xls xlsx ppt pptx odt ods odp rtf csv tsv ics vcf "
    "zip gz tgz bz2 xz zst 7z rar tar exe msi dmg pkg deb rpm apk jar whl gem iso bin torrent",
}
_BY_EXTENSION = {extension: kind for kind, names in EXTENSIONS.items() for extension in names.split()}

ICON_PATH = r"(?:favicon|apple-touch-icon|android-chrome|mstile)[^/]*\.(?:png|svg|gif)$|^/\.well-known/"
GENERATED_ASSET_PATH = (
    r"/(?:load|load-scripts|load-styles|script|style|css|js|jquery|thumb|timthumb|captcha)\.php$"
    r"|^/_next/image|^/_image$|^/__?vercel/"
)
CALL_PATH = (
    r"/(?:feed|rss2?|atom|trackback)(?:/(?:rss2?|atom|rdf))?/?$|/(?:rss|feed|atom|xmlrpc|wp-cron|cron|api)\.php$"
    r"|/wp-json(?:/|$)|/admin-(?:ajax|post)\.php$|/ajax\.php$|^/(?:ajax/|graphql$)|/socket\.io/|^/cdn-cgi/"
    r"|/(?:healthz|readyz|livez|_health|health[-_]?check|server-status|nginx_status)/?$|^(?:/api)?/(?:ping|heartbeat)$"
    r"|/amp-helper-frame\.html$|/amp_preconnect_polyfill"
)
TOPIC_PATH = r"/(?:tags?|category|topics?|docs?|wiki)/[^/]+/?$"  # such as /tag/rss, which is no feed
CALL_QUERY = (
    r"(?:^|&)(?:(?:feed|rest_route|wc-ajax|relatedposts|infinity|doing_wp_cron|ajax)="
    r"|(?:format|flav|type|output)=(?:rss|atom|feed|json|xml))"
)
# Scanners try these everywhere. They count as a bot signal only if the site does not have them.
PROBE_PATH = (
    r"/\.(?:env|git|svn|aws|ssh|ds_store|vscode|htaccess)|wp-(?:login|admin|config)|xmlrpc|wlwmanifest|phpmyadmin"
    r"|phpinfo|phpunit|/cgi-bin/|/actuator|/(?:admin|administrator|shell|config|setup|install)(?:\.php)?/?$"
    r"|\.(?:sql|bak|old|ini|ya?ml)$|\.\./"
)
# No visitor is sent to these, so they count as probes even on a site that answers every path with 200.
EXPLOIT_PATH = (
    r"/\.(?:env|git/|svn/|aws/|ssh/|ds_store|htaccess)|wp-config|wlwmanifest|phpinfo\.php|/phpunit/|^/actuator/"
    r"|^/server-status"
)


def classify_urls(rules: Rules, urls: pl.DataFrame) -> pl.DataFrame:
    """Return the `kind` and the flags of each row of `urls`, which has `path`, `page` and `query`.

    `pinned` marks a match of `rules.always_pages`, `excluded` one of `rules.excluded_paths`, and `admin` one of
    `rules.staff_pages`. `probe`, `exploit` and `robots` are bot signals.
    """
    path, query = pl.col("lower"), pl.col("query")

    def matches_rule(patterns: tuple[str, ...]) -> pl.Expr:
        return match_rule(rules, pl.col("page"), pl.col("path"), patterns)

    kind = (
        pl.when(matches_rule(rules.always_pages))
        .then(pl.lit("page"))
        .when(matches_rule(rules.not_pages))
        .then(pl.lit("marked"))
        .when(path.str.contains(ICON_PATH))
        .then(pl.lit("icon"))
        .when(pl.col("by_extension").is_not_null())
        .then("by_extension")
        .when(path.str.contains(GENERATED_ASSET_PATH))
        .then(pl.lit("image"))
        .when((path.str.contains(CALL_PATH) & ~path.str.contains(TOPIC_PATH)) | query.str.contains(CALL_QUERY))
        .then(pl.lit("call"))
        .otherwise(pl.lit("page"))
    )
    extension = path.str.extract(r"\.([a-z0-9]+)$")
    return (
        urls.with_columns(lower=pl.col("path").str.to_lowercase())
        .with_columns(by_extension=extension.replace_strict(_BY_EXTENSION, default=None, return_dtype=pl.String))
        .select(
            kind=kind.cast(URL_KIND),
            pinned=matches_rule(rules.always_pages),
            excluded=matches_rule(rules.excluded_paths),
            probe=path.str.contains(PROBE_PATH).fill_null(False),
            exploit=path.str.contains(EXPLOIT_PATH).fill_null(False),
            robots=(path == "/robots.txt").fill_null(False),
            admin=match_patterns(path, [pattern.lower() for pattern in strip_hosts(rules.staff_pages)]).fill_null(
                False
            ),
        )
    )
