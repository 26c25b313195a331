"""Django's settings. Users configure webmine through the environment variables that `docs/running.md` lists."""

import os
from pathlib import Path

from django.conf import global_settings
from django.utils.csp import CSP

from webmine.infra import environment, paths

BASE_DIR = Path(__file__).parent.parent  # the checkout, or site-packages if webmine is installed from a wheel
UPLOAD_DIR = paths.get_private_directory("uploads")

# Numba reads this on import. Its default is beside the source, which may be read-only.
if "NUMBA_CACHE_DIR" not in os.environ:
    os.environ["NUMBA_CACHE_DIR"] = str(paths.ensure_kernel_cache_directory())

DEBUG = False
SECRET_KEY = paths.load_secret_key()

PUBLIC = environment.get_public_url()
ALLOWED_HOSTS = ["127.0.0.1", "[::1]", "localhost", *([PUBLIC.host] if PUBLIC else [])]
CSRF_TRUSTED_ORIGINS = [PUBLIC.origin] if PUBLIC else []
BEHIND_PROXY = bool(PUBLIC and PUBLIC.is_https)  # webmine does not terminate TLS itself
if PUBLIC and BEHIND_PROXY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = PUBLIC.origin.removeprefix("https://")
    SECURE_REDIRECT_EXEMPT = [r"^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    # HSTS preloading permanently affects the whole domain, so a single application should not request it.
    SILENCED_SYSTEM_CHECKS = ["security.W021"]

SECURE_CSP = {
    "default-src": [CSP.NONE],
    "script-src": [CSP.SELF],
    "style-src": [CSP.SELF, CSP.UNSAFE_INLINE],  # Plotly inserts style elements
    "img-src": [CSP.SELF, "data:", "blob:"],
    "connect-src": [CSP.SELF],
    "form-action": [CSP.SELF],
    "base-uri": [CSP.NONE],
    "frame-ancestors": [CSP.NONE],
}

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_rq",  # `set_up_django` removes it in commands that do not use Redis
    "apps.sites",
    "apps.jobs",
    "apps.storage",
    "apps.ingestion",
    "apps.analysis",
    "apps.ui",
    "apps.trails",
    "apps.profiles",
    "apps.traffic",
    "apps.rollups",
    "apps.goals",
    "apps.findings",
    "apps.dashboard",
    "apps.reports",
    "apps.api",
    "apps.accounts",
    "apps.maintenance",
]
# django_rq has no tables. Without its migrations, the schema is the same whether or not it is installed.
MIGRATION_MODULES = {"django_rq": None}

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "apps.ui.middleware.PageMiddleware",
    "apps.ui.middleware.PendingResultMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "apps.accounts.middleware.IdempotencyMiddleware",
    "apps.ui.middleware.DefaultPeriodMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

ROOT_URLCONF = "webmine.urls"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "apps.sites.permissions.get_permission_context",
            ],
        },
    },
]

# Static files are served from their installed location, so `collectstatic` is not needed.
STATIC_URL = "/static/"
STATICFILES_DIRS = [BASE_DIR / "static"]
WHITENOISE_USE_FINDERS = True

FILE_UPLOAD_TEMP_DIR = UPLOAD_DIR
FILE_UPLOAD_PERMISSIONS = 0o600

STORAGES = {**global_settings.STORAGES, **environment.get_upload_storage_settings()}

DATABASES = {"default": environment.get_database_settings()}

RQ_QUEUES = {name: {**environment.get_redis_settings(), "SERIALIZER": "json"} for name in ("home", "slow", "quick")}
RQ = {
    "COMMIT_MODE": "auto",  # `enqueue` itself waits for the commit
    "WORKER_CLASS": "webmine.runtime.worker.Worker",
}
# Whether `enqueue` pushes jobs to Redis. If not, job recovery in the scheduler pushes them.
PUSH_JOBS = True

LOGIN_URL = LOGOUT_REDIRECT_URL = "accounts:login"
LOGIN_REDIRECT_URL = "/"
# Cookies are shared by all ports of a host, and other Django projects use the default names.
SESSION_COOKIE_NAME = "webmine_session"
CSRF_COOKIE_NAME = "webmine_csrf"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

TIME_ZONE = "UTC"
USE_I18N = False

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {
            "class": "webmine.infra.log_formatter.RedactingFormatter",
            "format": "{asctime} {levelname} {name}: {message}",
            "style": "{",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # At WARNING, these two log every 404 response and every HEAD request.
    "loggers": {"django": {"level": "ERROR"}, "gunicorn.http.wsgi": {"level": "ERROR"}},
}
