"""Django and Celery settings. Everything that a deployment changes comes from the environment."""

import os
import zoneinfo
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
from psycopg.conninfo import make_conninfo

from console.accounts import sso_options
from console.runtime import home, parent_watch, postgres
from console.runtime.errors import StartupError

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries templates and static files inside the package; a checkout, beside it.
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

DEBUG = False
DEMO = home.is_demo()
SECRET_KEY = os.environ.get("ONCEWARD_SECRET_KEY") or home.key("secret_key")

PUBLIC_URL = os.environ.get("ONCEWARD_URL", "").rstrip("/")
_public = urlsplit(PUBLIC_URL)
if PUBLIC_URL and (_public.scheme not in ("http", "https") or not _public.hostname or _public.path):
    raise StartupError("ONCEWARD_URL: must be an address such as https://onceward.example.com")
_LOOPBACK = ["localhost", "127.0.0.1", "[::1]"]
ALLOWED_HOSTS = [_public.hostname, *_LOOPBACK] if _public.hostname else _LOOPBACK if DEMO else ["*"]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
if _public.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

INSTALLED_APPS = [
    "console",
    "reconciliation",
    "ledger",
    "auditlog",
    "axes",
    "guardian",
    "django_otp",
    "django_otp.plugins.otp_static",
    "django_otp.plugins.otp_totp",
    "django_htmx",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
]
MIDDLEWARE = [
    "console.web.middleware.RequestChecks",
    "django.middleware.security.SecurityMiddleware",
    "console.web.tracing.middleware",
    "console.web.middleware.ApiShortcut",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "console.urls"
FORM_RENDERER = "console.pages.common.forms.Renderer"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["console.templatetags.onceward", "django.templatetags.static"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "console.pages.common.frame.context",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True

AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
    "guardian.backends.ObjectPermissionBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {
        "NAME": "django.contrib.auth.password_validation.MinimumLengthValidator",
        "OPTIONS": {"min_length": 12},
    },
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_CALLABLE = "console.accounts.passwords.locked_out"
AXES_SENSITIVE_PARAMETERS = ["code"]
# By account, not by address: behind a proxy everyone shares one, and an attacker has many.
AXES_LOCKOUT_PARAMETERS = ["username"]
SILENCED_SYSTEM_CHECKS = ["axes.W006"]
OTP_TOTP_ISSUER = "Onceward"
REQUIRE_TWO_FACTOR = os.environ.get("ONCEWARD_REQUIRE_TWO_FACTOR", "").lower() in (
    "1",
    "true",
    "yes",
)
OIDC_ISSUER, OIDC_CLIENT_ID, OIDC_CLIENT_SECRET = (
    os.environ.get(f"ONCEWARD_OIDC_{name}", "") for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET")
)
if OIDC_ISSUER and not OIDC_CLIENT_ID:
    raise StartupError("ONCEWARD_OIDC_CLIENT_ID: is needed with ONCEWARD_OIDC_ISSUER")
OIDC = sso_options.read()
ANONYMOUS_USER_NAME = None
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign_in"
LOGIN_REDIRECT_URL = "queue"
SESSION_COOKIE_AGE = 12 * 3600
# Cookies ignore the port, so a demo beside a real server needs names of its own.
SESSION_COOKIE_NAME = "onceward_demo" if DEMO else "sessionid"
CSRF_FAILURE_VIEW = "console.pages.common.errors.stale_form"
AUDITLOG_USE_FK_STRING_REPRESENTATION = True

LANGUAGE_CODE = "en-gb"
USE_I18N = False
USE_TZ = True
TIME_ZONE = os.environ.get("ONCEWARD_TIME_ZONE") or "UTC"
try:
    zoneinfo.ZoneInfo(TIME_ZONE)
except (ValueError, OSError, zoneinfo.ZoneInfoNotFoundError):
    raise StartupError("ONCEWARD_TIME_ZONE: must be a name such as Europe/London") from None

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
EMBEDDED_DATABASE = not os.environ.get("DATABASE_URL")
_database: dict[str, Any]
if EMBEDDED_DATABASE:
    _database = postgres.Server(home.path()).connection_settings()
else:
    try:
        _database = dict(dj_database_url.parse(os.environ["DATABASE_URL"]))
    except ValueError:
        _database = {}
    if "postgresql" not in _database.get("ENGINE", "") or not _database["NAME"]:
        raise StartupError("DATABASE_URL: must look like postgresql://user:password@host/name")
_options = {"connect_timeout": 5, **_database.get("OPTIONS", {})}
DATABASE_CONNINFO = make_conninfo(
    dbname=_database["NAME"],
    **{
        **{
            name.lower(): _database.get(name) or None
            for name in ("USER", "PASSWORD", "HOST", "PORT")
        },
        **_options,
    },
)
ALLOW_FSYNC_OFF = os.environ.get("ONCEWARD_ALLOW_FSYNC_OFF") == "1"
_pool = {"min_size": 1, "max_size": 20, "timeout": 10, "reconnect_timeout": 2}
DATABASES = {
    "default": {
        **_database,
        "ENGINE": "console.postgresql",
        # Any threshold lets `ledger.db` prepare its statements. Django's own are never prepared.
        "OPTIONS": {**_options, "pool": _pool, "prepare_threshold": 5},
    }
}

# Only `serve` knows that its web process has the same secrets and network as its worker.
_from_web = os.environ.get("ONCEWARD_SEND_FROM_WEB") or str(
    int(parent_watch.VARIABLE in os.environ)
)
if _from_web not in ("0", "1"):
    raise StartupError("ONCEWARD_SEND_FROM_WEB: must be 0 or 1")
SEND_FROM_WEB = _from_web == "1"

EMBEDDED_BROKER = not os.environ.get("CELERY_BROKER_URL")
CELERY_BROKER_URL = os.environ.get("CELERY_BROKER_URL") or "embedded://ledger"
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any] = {}
if EMBEDDED_BROKER:
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "conn_string": DATABASE_CONNINFO,
        "init_extension": False,
        "use_notify": True,
        "wait_time_seconds": 0,
        "polling_interval": 1,
        "pool_size": 2,
        "pool_timeout": 3,
    }
elif urlsplit(CELERY_BROKER_URL).scheme not in ("redis", "rediss", "amqp", "amqps", "pyamqp"):
    raise StartupError("CELERY_BROKER_URL: must be a redis:// or amqp:// address")
CELERY_TASK_DEFAULT_QUEUE = "onceward"
CELERY_TASK_IGNORE_RESULT = True
# Only a retry replaces a connection that RabbitMQ has dropped. A repeated message is harmless.
CELERY_TASK_PUBLISH_RETRY = not EMBEDDED_BROKER
CELERY_TASK_PUBLISH_RETRY_POLICY = {"max_retries": 1, "interval_start": 0, "interval_step": 0}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False
# After a reconnection Celery would raise the count again from a task's thread. That thread can take
# RabbitMQ's reply to the main one, which then waits for ever.
CELERY_WORKER_ENABLE_PREFETCH_COUNT_REDUCTION = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_REDIRECT_STDOUTS = False

_log_format = os.environ.get("ONCEWARD_LOG_FORMAT") or "plain"
if _log_format not in ("plain", "json"):
    raise StartupError("ONCEWARD_LOG_FORMAT: must be plain or json")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"()": "console.logs.Formatter"},
        "json": {"()": "console.logs.JsonFormatter"},
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": _log_format}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        # It quotes the address, which may be a secret, when a reply's headers are malformed.
        "urllib3": {"level": "CRITICAL"},
        # It would log what was typed as a username, which is sometimes a password.
        "axes": {"level": "ERROR"},
        "psycopg.pool": {"level": "ERROR"},
    },
}
