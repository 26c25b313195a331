"""Removing credentials and personal data from URLs and user agents before they are stored.

A secret becomes REDACTED. A value that may be harmless becomes REDACTED and a keyed digest, so that it stays distinct
from other values. Every function is idempotent, and gives a URL the same text as a request target and as a referrer.
"""

from collections.abc import Callable
from functools import partial

import polars as pl

from webmine.core.base.frames import map_distinct
from webmine.core.logs.addresses import IPV4
from webmine.core.logs.constants import REDACTED
from webmine.core.logs.hashing import hash_values

_EMAIL = r"[[:word:].+%-]+(?:@|%40|%2540)[[:word:]-]+\.[[:word:].-]*[A-Za-z]"

_SECRET_NAME = (
    r"[[:word:].\[\]-]*(?:passw(?:or)?d|token|secret|sess(?:ion)?_?id|api_?key|signature|credential|nonce|e_?-?mail|phone"
    r"|(?:first|last|full|user|sur)_?name|address|birth|clid)[[:word:].\[\]-]*"
    r"|(?:[[:word:].-]+[_.-])?(?:pass|pwd|pw|key|auth|sig|sid|session|jwt|otp|pin|mail|tel|ssn|iban|card|cvv|dob|login|ip)"
)
_PARAMETER_START, _EQUALS = r"[?&;#]|%3F|%26", "=|%3D"  # also inside another parameter's value
# Stored requests have been through these patterns. A log that is imported again must give the same text as they do
# after an upgrade, so the patterns run first and must not be narrowed.
_SECRET_PARAMETERS = (
    rf"(?i)((?:{_PARAMETER_START})(?:{_SECRET_NAME})(?:{_EQUALS}))[^&#\s\"]+",
    rf"(?i)((?:{_PARAMETER_START})(?:code|state|hash)(?:{_EQUALS}))[^&#\s\"]{{12,}}",
    rf"(?i)([?&][^=&\s]*=)[^&#\s\"]*(?:{_EMAIL}|eyJ[[:word:]-]{{10,}}|[0-9a-f]{{24,}})[^&#\s\"]*",
    rf"([?&][^=&\s]*=)(?:{IPV4}(?-u:\b)|(?:[0-9a-fA-F]{{0,4}}(?::|%3[Aa])){{3,7}}[0-9a-fA-F]{{1,4}})",
)

_DIGEST_LENGTH = 10  # with REDACTED, under the 12 characters from which _SECRET_PARAMETERS hide a `code`
_PLACEHOLDER = rf"{REDACTED}(?:[0-9a-j]{{{_DIGEST_LENGTH}}})?"
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_JWT = r"eyJ[[:word:]-]{10,}"
# Every text in which `_detect_tokens` finds a token matches this, and few slugs do.
_TOKEN_MARKER = rf"[[:alnum:]]{{16}}|{_UUID}|{_JWT}|[a-z][A-Z].*[a-z][A-Z]"
_MIN_VOWEL_SHARE = 0.3  # words have about 0.4, and random letters 0.23
_CONSONANT = "[b-df-hj-np-tv-xz]"

# Paths
_ORIGIN = r"^[A-Za-z][[:word:]+.-]*://[^/]*"
_COOKIELESS_SESSION = r"/\((?:[A-Z]\([[:word:]-]+\))+\)"  # ASP.NET
_BUILD_EXTENSIONS = "css|[mc]?js|map|wasm|woff2?|[ot]tf|eot"
_FILE_EXTENSIONS = (
    rf"{_BUILD_EXTENSIONS}|png|jpe?g|gif|webp|avif|svg|ico|bmp|tiff?|mp[34]|m4[asv]|m3u8|ts|webm|ogg|wav|swf"
    r"|pdf|epub|docx?|xlsx?|pptx?|csv|ics|xml|zip|gz|exe|dmg|apk"
)
# A framework's data URL must keep the name of its page, so these extensions get no digest.
_PAGE_EXTENSIONS = "s?html?|php|aspx?|jsp|json|txt|data"
_SEGMENT_PARTS = rf"(?s)^(?P<stem>.*?)(?P<extension>(?i:\.(?:{_FILE_EXTENSIONS}|{_PAGE_EXTENSIONS})))?$"
_CREDENTIAL_DIRECTORY = (
    r"(?i)^(?:[a-z]+[-_]?){0,2}?(?:reset|passwords?|verify|verification|confirm(?:ation)?|activate|activation|magic"
    r"|tokens?|invite|invitations?|unsubscribe|optout|recover|otp)(?:[-_]?[a-z]+){0,2}$"
    r"|^(?:o?auth|sso|log-?in|sign[-_]?in)$"
)
_CREDENTIAL_MARKER = (
    "(?i)reset|password|verif|confirm|activat|magic|token|invit|unsubscribe|optout|recover|otp|auth|sso|log-?in"
    "|sign[-_]?in"
)
_CATALOGUE_DIRECTORY = (
    r"(?i)^(?:(?:product|item|article|post|blog|listing|job|event|course|recipe|video|collection|commit|tag|dataset)s?"
    r"|p|dp|shop|catalog(?:ue)?|categor(?:y|ies)|news|wiki)$"
)
_WORDS = r"(?:[a-z]{1,16}|[A-Z]{1,5}|[a-z]{0,12}(?:[A-Z][a-z]{2,12})+[A-Z]{0,3})?[0-9]{0,4}"
_PLAIN_SEGMENT = rf"^(?:{_WORDS}[-_.+])*(?:{_WORDS}|{_PLACEHOLDER})$"
_SLUG_PREFIX = r"^(?:[A-Z]?[a-z]{3,}[-_.;=])*"
_ENCODED_TEXT = r"(?:%|\\x)[89A-Fa-f][0-9A-Fa-f]|%2[0CcFf]|[#!]|[^\x00-\x7f…]"  # non-ASCII characters and separators

# Query parameters
_CREDENTIAL_NAME = (
    r"(?i)ticket|saml|verifier|assertion|hmac|(?:access|auth|private|session|reset|licen[cs]e)[-_]?key"
    r"|(?:oob|auth|access|verif[a-z]*|confirm[a-z]*|reset|activation|invite|security|sms|otp|pass|zip|post(?:al)?)[-_]?code"
    r"|(?:^|[^a-z])(?:mobile|cell|msisdn|lat|latitude|lng|lon|longitude|ll|coords?|zip|street|oscsid|zenid|cfid)(?:$|[^a-z])"
)
_PERSONAL_NAME = (
    r"(?i)user|customer|member|account|subscriber|recipient|contact|patient|nick|invit|confirm|verif|reset|activat"
    r"|(?:name|code|key|uid|hash)\]?$|^(?:u|to|cc|who|by)$"
)
_ALWAYS_HARMLESS_NAME = (
    r"(?i)^(?:(?:utm|mtm|pk)_[a-z_]+|_rsc|_data|_routes|webmine_(?:from|back)|x-sveltekit-[a-z-]+"
    r"|(?:id_)?(?:product|item|article|category)s?(?:[-_]?(?:id|code|name))?|sku|page_?name)$"
)
_SEARCH_NAME = r"(?i)^(?:q|s|k|query|search[a-z_]*|keywords?|keys|terms?)$"
_HARMLESS_NAME = (
    r"(?i)^(?:p|t|f|v|id|cat|tag|title|option|view|route|path|controller|topic|board|slug|section|module|action|do|tab"
    r"|(?:main_)?paged?|(?:page|post|cat|topic|forum|thread)_?id|id_cms|rest_route|lang(?:uage)?|locale|hl|currency"
    r"|sort(?:_?by)?|order_?by|dir|filter|brand|model|colou?r|size|variant|type|format|output|flav|feed|mode|ver(?:sion)?"
    r"|ref|source|gad_source)$"
)
_HARMLESS_VALUE = (
    r"^(?:-?[0-9]{1,5}|[A-Za-z]{1,2}[0-9]{0,3}|(?:[a-z]{1,14}[0-9]{0,2}|[0-9]{1,4})(?:[-_](?:[a-z]{1,14}|[0-9]{1,4}))*"
    r"|1[0-9]{9}(?:[0-9]{3})?(?:\.[0-9]+)?|0\.[0-9]{12,})$"  # the last two are cache busters
)
_NAME_PREFIX = r"^[[:word:].\[\]%;:$-]{0,80}="

# User agents
_AGENT_IPV4 = rf"(^|(?:from|for|(?i:ip))[ :=]+|[(\[,;] ?){IPV4}(?-u:\b)"  # a version comes after a slash or a name
_AGENT_IDENTIFIER = (
    rf"(?i:(?-u:\b)(?:[23][0-9a-f]{{3}}|f[cde][0-9a-f]{{2}})(?::[0-9a-f]{{0,4}}){{2,7}})|{_UUID}|{_JWT}[[:word:].-]*"
    r"|[0-9a-fA-F]{32,}"
)
_MAILBOX = r"[[:word:].+%-]+((?:@|%40)[[:word:]-]+\.[A-Za-z])"
_BOT_MAILBOX = r"(?i)(?:bot|crawl|spider|scan|feed)[[:word:].-]*@"


def redact_urls(urls: pl.Series, key: bytes) -> pl.Series:
    """Redact the path and query of each absolute or relative URL. `key` is the site's key for digests."""
    parts = urls.to_frame().select(_hide_secret_parameters(pl.first()).str.splitn("?", 2).struct.unnest())
    locations, queries = parts.get_columns()
    paths = locations.str.replace(_ORIGIN, "")
    origins = locations.str.strip_suffix(paths)
    paths = map_distinct(paths, partial(_redact_paths, key)).to_series()
    queries = _transform_items(queries, "&", partial(_redact_queries, key))
    return (origins + paths + ("?" + queries).fill_null("")).alias(urls.name)


def redact_referrers(referrers: pl.Series, key: bytes) -> pl.Series:
    """Like `redact_urls`, but drop all that follows a `;jsessionid`.

    Referrers that an earlier release stored have lost part of that text, and must equal new ones.
    """
    return redact_urls(referrers.str.replace(r"(?is);jsessionid=.*", ""), key)


def redact_agents(agents: pl.Series) -> pl.Series:
    """Hide IP addresses, tokens and mailbox names. A bot's mailbox and any mail domain stay: they identify bots."""
    agent = _hide_secret_parameters(pl.first().str.replace_all(_AGENT_IPV4, "${1}" + REDACTED))
    agent = agent.str.replace_all(_AGENT_IDENTIFIER, REDACTED)
    without_mailbox = agent.str.replace_all(_MAILBOX, "redacted${1}")  # still an address, which marks a bot
    agent = pl.when(agent.str.contains(_BOT_MAILBOX)).then(agent).otherwise(without_mailbox)
    return agents.to_frame().select(agent).to_series()


def _hide_secret_parameters(text: pl.Expr) -> pl.Expr:
    result: pl.Expr = pl.when(text.str.contains_any(["=", "%3D", "%3d", "@", "%40"])).then(text)
    for pattern in _SECRET_PARAMETERS:
        result = result.str.replace_all(pattern, "${1}" + REDACTED)
    return result.str.replace_all(r"://[^/@\s]+(?:@|%40)", "://").fill_null(text)


def _transform_items(texts: pl.Series, separator: str, transform: Callable[[pl.DataFrame], pl.Series]) -> pl.Series:
    """Split each non-null text, and join the items that `transform` returns for the rows of `index` and `item`."""
    items = texts.to_frame("item").with_row_index().drop_nulls()
    if items.is_empty():
        return texts
    items = items.with_columns(pl.col("item").str.split(separator)).explode("item")
    joined = items.with_columns(item=transform(items)).group_by("index", maintain_order=True).agg("item")
    return texts.clone().scatter(joined["index"], joined["item"].list.join(separator))


def _redact_paths(key: bytes, paths: pl.Series) -> pl.DataFrame:
    paths = paths.str.replace_all(_COOKIELESS_SESSION, "")
    # The filter avoids splitting most paths. It must match every path that `_redact_segments` would change.
    is_candidate = paths.str.contains(rf"{_TOKEN_MARKER}|@|%(?:25)?40|{IPV4}|(?:{_CREDENTIAL_MARKER}).*/.")
    candidates = paths.to_frame().select(pl.when(is_candidate).then(pl.first())).to_series()
    redacted = _transform_items(candidates, "/", partial(_redact_segments, key))
    # Django puts the user's id, in base64, before the token.
    redacted = redacted.str.replace(
        rf"(reset[^/]*/)[A-Z][[:word:]-]{{1,10}}/{REDACTED}", f"${{1}}{REDACTED}/{REDACTED}"
    )
    return redacted.fill_null(paths).to_frame()


def _redact_segments(key: bytes, segments: pl.DataFrame) -> pl.Series:
    segments = segments.hstack(map_distinct(segments["item"], _describe_segments))
    index, position = pl.col("index"), pl.int_range(pl.len())
    is_first, is_last = index.ne_missing(index.shift()), index.ne_missing(index.shift(-1))
    last_credential_directory = pl.when("is_credential_directory").then(position).forward_fill().shift()
    segments = segments.with_columns(
        is_credential=(last_credential_directory >= pl.when(is_first).then(position).forward_fill()).fill_null(False),
        is_catalogue_id=~is_first & pl.col("is_catalogue_directory").shift(fill_value=False) & ~pl.col("is_signed"),
        is_build_file=is_last & pl.col("has_build_extension"),
        in_file_url=pl.when(is_last).then("has_file_extension").backward_fill(),
    )
    is_token = (
        pl.when("is_credential")
        .then(pl.col("is_random") | ~pl.col("is_plain"))
        .otherwise(pl.col("is_random") & ~pl.col("is_catalogue_id"))
    )
    segments = segments.with_columns(
        is_token=is_token & ~pl.col("is_build_file") & ~pl.col("stem").str.starts_with("__next.")
    )
    digests = _compute_digests(segments.select(pl.when("is_token", "in_file_url").then("stem")).to_series(), key)
    prefix = pl.when(~pl.col("is_credential")).then("slug_prefix").fill_null("")
    stem = (
        pl.when("is_address")
        .then(pl.lit(REDACTED))
        .when("is_token")
        .then(prefix + REDACTED + pl.lit(digests).fill_null(""))
        .otherwise("stem")
    )
    return segments.select(stem + pl.col("extension")).to_series()


def _describe_segments(segments: pl.Series) -> pl.DataFrame:
    stem, extension = pl.col("stem"), pl.col("extension")
    parts = segments.str.extract_groups(_SEGMENT_PARTS).struct.unnest().fill_null("")
    has_email = stem.str.contains(_EMAIL) & ~stem.str.contains(r"@[0-9](?:x[.-]|[0-9]*\.[0-9])")  # logo@2x, vue@3.4
    return parts.with_columns(
        is_random=_detect_tokens(parts["stem"]),
        is_signed=stem.str.contains(rf"{_JWT}|[[:alnum:]]{{41}}"),
        is_address=has_email | stem.str.contains(r"^[0-9]{2,3}(?:\.[0-9]{1,3}){3}$"),
        is_plain=stem.str.replace_all(_ENCODED_TEXT, "-").str.contains(_PLAIN_SEGMENT),
        is_credential_directory=stem.str.contains(_CREDENTIAL_DIRECTORY),
        is_catalogue_directory=stem.str.contains(_CATALOGUE_DIRECTORY),
        has_build_extension=extension.str.contains(rf"(?i)^\.(?:{_BUILD_EXTENSIONS})$"),
        has_file_extension=extension.str.contains(rf"(?i)^\.(?:{_FILE_EXTENSIONS})$"),
        slug_prefix=stem.str.extract(_SLUG_PREFIX, 0),
    )


def _detect_tokens(texts: pl.Series) -> pl.Series:
    """Whether each text holds a UUID, a JWT, or 16 or more characters that look randomly generated.

    Random text changes between letter cases and digits more often than a slug, has fewer vowels, and less of it
    is in words.
    """
    text = pl.col("text")
    long_texts = pl.when(pl.first().str.len_bytes() >= 16, pl.first().str.contains(_TOKEN_MARKER)).then(pl.first())
    frame = texts.to_frame().select(text=long_texts.str.replace_all(_ENCODED_TEXT, " "))
    frame = frame.with_columns(run=text.str.extract_all("[[:alnum:]]{16,}").list.join(" "))

    def count_digit_changes(column: pl.Expr) -> pl.Expr:
        return column.str.count_matches("[A-Za-z][0-9]") + column.str.count_matches("[0-9][A-Za-z]")

    def has_few_words(column: pl.Expr) -> pl.Expr:
        remainder = column.str.replace_all("[A-Z][a-z]{2,}|[a-z]{4,}|[^[:alnum:]]", "")
        return (remainder.str.len_bytes() * 3 > column.str.len_bytes()) | column.str.contains(f"(?i){_CONSONANT}{{7}}")

    def has_few_vowels(column: pl.Expr) -> pl.Expr:
        return column.str.count_matches("[aeiouyAEIOUY]") < _MIN_VOWEL_SHARE * column.str.len_bytes()

    run, case_changes = pl.col("run"), text.str.count_matches("[a-z][A-Z]")
    changes = case_changes + count_digit_changes(text)
    is_token = pl.any_horizontal(
        text.str.contains(f"{_UUID}|{_JWT}|[0-9a-fA-F]{{20}}"),
        run.str.contains("[0-9a-f]{16}") & run.str.contains("[0-9][a-f]"),
        (count_digit_changes(run) >= 3) & (has_few_words(run) | (count_digit_changes(run) >= 6)),
        run.str.contains("[[:alnum:]]{20}") & (count_digit_changes(run) >= 2) & has_few_vowels(run),
        run.str.contains("[[:alnum:]]{32}") & has_few_vowels(run),
        (case_changes >= 3) & (changes * 8 >= text.str.len_bytes()) & has_few_vowels(text),
        (case_changes >= 2) & (changes >= 4) & (changes * 6 >= text.str.len_bytes()) & has_few_words(text),
    )
    return frame.select(is_token.fill_null(False)).to_series()


def _redact_queries(key: bytes, parameters: pl.DataFrame) -> pl.Series:
    return map_distinct(parameters["item"], partial(_redact_parameters, key)).to_series()


def _redact_parameters(key: bytes, parameters: pl.Series) -> pl.DataFrame:
    """Redact each `name=value`. Text with no name is a value."""
    values = parameters.str.replace(_NAME_PREFIX, "")
    prefixes = parameters.str.strip_suffix(values)
    parts = pl.DataFrame({"prefix": prefixes, "name": prefixes.str.strip_suffix("="), "value": values})
    parts = parts.hstack(map_distinct(parts["name"], _describe_names)).with_columns(
        has_token=_detect_tokens(parts["value"])
    )
    value = pl.col("value")
    is_hidden = (
        pl.col("is_credential") | value.str.contains(_EMAIL) | (pl.col("is_personal") & value.str.contains("^[0-9]+$"))
    )
    is_readable = pl.any_horizontal(
        pl.col("is_harmless"),
        pl.col("is_search") & ~value.str.contains("[0-9]{10}"),  # not a phone or card number
        value.str.contains(_HARMLESS_VALUE) & ~value.str.contains(f"{_CONSONANT}{{6}}") & ~pl.col("is_personal"),
    )
    parts = parts.with_columns(
        action=pl.when("name_is_token")
        .then(pl.lit("drop"))
        .when(value.str.contains(f"^(?:{_PLACEHOLDER})?$") | pl.col("is_always_harmless"))
        .then(pl.lit("keep"))
        .when(is_hidden)
        .then(pl.lit("hide"))
        .when(is_readable, ~pl.col("has_token"))
        .then(pl.lit("keep"))
        .otherwise(pl.lit("digest"))
    )
    digests = _compute_digests(parts.select(pl.when(pl.col("action") == "digest").then(value)).to_series(), key)
    # Nine digits mark a cache buster, so only a value that has them gets a digest of digits.
    letters = digests.str.replace_many(list("0123456789"), list("abcdefghij"))
    digest = pl.when(value.str.contains("[0-9]{9}")).then(digests).otherwise(letters).fill_null("")
    return parts.select(
        pl.when(pl.col("action") == "drop")
        .then(pl.lit(REDACTED))
        .when(pl.col("action") == "keep")
        .then(pl.col("prefix") + value)
        .otherwise(pl.col("prefix") + REDACTED + digest)
    )


def _describe_names(names: pl.Series) -> pl.DataFrame:
    name = pl.first().str.replace("^amp;", "").str.replace_all("(?i)%5B", "[").str.replace_all("(?i)%5D", "]")
    return names.to_frame().select(
        name_is_token=pl.lit(_detect_tokens(names)) | name.str.contains(_EMAIL),
        is_always_harmless=name.str.contains(_ALWAYS_HARMLESS_NAME),
        is_credential=name.str.contains(_CREDENTIAL_NAME),
        is_personal=name.str.contains(_PERSONAL_NAME),
        is_search=name.str.contains(_SEARCH_NAME),
        is_harmless=name.str.contains(_HARMLESS_NAME),
    )


def _compute_digests(values: pl.Series, key: bytes) -> pl.Series:
    """Return _DIGEST_LENGTH digits for each non-null value."""
    indices = values.is_not_null().arg_true()
    if indices.is_empty():
        return values
    hashes = hash_values(values.gather(indices).to_list(), key) % 10**_DIGEST_LENGTH
    return values.clone().scatter(indices, hashes.cast(pl.String).str.zfill(_DIGEST_LENGTH))
