"""Django's settings. The configurable values are in `federation.runtime.config`."""

from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.utils.csp import CSP

from federation.common import logs
from federation.common.timeouts import LOCK_TIMEOUT_SECONDS
from federation.runtime.config import SQLITE_FILE, HubConfig
from preprocessing.filesystem import is_directory

HUB = HubConfig.from_environment()
VERSION = version("mammofed")
FILES_ROOT = HUB.data_directory / "files"

# templates/ and static/ are inside `federation` in a wheel, and next to it in a checkout.
_package_directory = Path(__file__).parents[1]
ASSETS_ROOT = (
    _package_directory
    if is_directory(_package_directory / "templates")
    else _package_directory.parent
)

# Each has a `urls` module with `urlpatterns` and, if it has live pages, `socket_patterns`.
ROUTED_APPS = [
    "federation.accounts",
    "federation.audit_search",
    "federation.hospitals",
    "studies.core",
    "studies.catalog",
    "studies.curation",
    "studies.review",
    "studies.datasets",
    "studies.harmonisation",
    "studies.runs",
    "studies.experiments",
    "studies.registry",
]
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.forms",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django_filters",
    "drf_spectacular",
    "knox",
    "rest_framework",
    "federation.audit",
    "federation.jobs",
    "federation.mail",
    "federation.runtime",
    *ROUTED_APPS,
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "federation.web.middleware.ExpectedErrorMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
]
ROOT_URLCONF = "federation.hub.urls"
STATIC_URL = f"/static/{VERSION}/"
FORM_RENDERER = "federation.web.forms.BootstrapFormRenderer"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_ROOT / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "django.templatetags.static",
                "federation.web.template_filters",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "federation.web.context_processors.get_hub_context",
            ],
        },
    }
]
USE_I18N = False
TIME_ZONE = "UTC"

# Storage

_database: dict[str, Any] = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": HUB.data_directory / SQLITE_FILE,
    "CONN_MAX_AGE": None,
    "OPTIONS": {
        "init_command": "PRAGMA journal_mode=WAL",
        "transaction_mode": "IMMEDIATE",
        "timeout": LOCK_TIMEOUT_SECONDS,
    },
}
if HUB.database_url:
    _database = environ.Env.db_url_config(HUB.database_url) | {"CONN_HEALTH_CHECKS": True}
    _pool = {"min_size": 1, "max_size": 12, "timeout": LOCK_TIMEOUT_SECONDS, "reconnect_timeout": 5}
    # The server enforces the statement timeout, so TCP must detect a server that is unreachable.
    _tcp_options = {"keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
    _options = {"pool": _pool, "connect_timeout": 5, **_tcp_options}
    _database["OPTIONS"] = _options | _database.get("OPTIONS", {})
DATABASES = {"default": _database}
# The cache counts failed logins. In the database, all web processes share it across restarts.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "throttle",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}
# The tests set this. Here an inversion is logged, and a resulting deadlock is a 503.
RAISE_ON_LOCK_INVERSION = False
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Security

SECRET_KEY = HUB.get_secret("django")
_hub_url = urlsplit(HUB.url)
_host = _hub_url.netloc.removesuffix(f":{_hub_url.port}")
ALLOWED_HOSTS = [_host, "127.0.0.1", "localhost", "[::1]"]
CSRF_TRUSTED_ORIGINS = [HUB.url]
_is_secure = _hub_url.scheme == "https"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = _is_secure
SECURE_SSL_HOST = _hub_url.netloc
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if _is_secure else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = _is_secure
SECURE_CSP: dict[str, list[str]] = {
    "default-src": [CSP.SELF],
    "img-src": [CSP.SELF, "data:"],
    "object-src": [CSP.NONE],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
}

# Authentication

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
LOGIN_URL = LOGOUT_REDIRECT_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "federation.accounts.adapters.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = SOCIALACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_EMAIL_SUBJECT_PREFIX = "mammofed: "
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_REAUTHENTICATION_REQUIRED = True
ACCOUNT_SESSION_REMEMBER = True
MFA_ADAPTER = "federation.accounts.adapters.MfaAdapter"
MFA_ALLOW_UNVERIFIED_EMAIL = True
MFA_SUPPORTED_TYPES = ["totp", "recovery_codes"]
MFA_TOTP_ISSUER = "mammofed"
MFA_TOTP_TOLERANCE = 1
SOCIALACCOUNT_ADAPTER = "federation.accounts.adapters.SocialAdapter"
if _oidc := HUB.oidc:
    _client = {
        "provider_id": "sso",
        "name": _oidc.name,
        "client_id": _oidc.client_id,
        "secret": _oidc.client_secret,
        "settings": {"server_url": _oidc.issuer, "oauth_pkce_enabled": True},
    }
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_client]}}
    # Browsers apply form-action to each redirect after a POST, and a provider may redirect again.
    _issuer = urlsplit(_oidc.issuer)
    SECURE_CSP["form-action"] += ["https:", f"{_issuer.scheme}://{_issuer.netloc}"]

# Mail

_mailer: dict[str, Any] = {"BACKEND": "federation.mail.backends.NoMailServerBackend"}
if HUB.email_url:
    _smtp = environ.Env.email_url_config(HUB.email_url)
    _mailer = {
        "BACKEND": "django.core.mail.backends.smtp.EmailBackend",
        "OPTIONS": {
            "host": _smtp["EMAIL_HOST"],
            "port": _smtp["EMAIL_PORT"],
            "username": _smtp["EMAIL_HOST_USER"],
            "password": _smtp["EMAIL_HOST_PASSWORD"],
            "use_tls": _smtp.get("EMAIL_USE_TLS"),
            "use_ssl": _smtp.get("EMAIL_USE_SSL"),
            "timeout": 10,
        },
    }
MAILERS = {"default": _mailer}
DEFAULT_FROM_EMAIL = HUB.email_from

# REST

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "knox.auth.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["federation.web.parsers.ValidatingJsonParser"],
    "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.PageNumberPagination",
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "federation.web.errors.handle_exception",
    "PAGE_SIZE": 100,
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
REST_KNOX = {"AUTH_HEADER_PREFIX": "Bearer"}
SPECTACULAR_SETTINGS = {
    "TITLE": "mammofed",
    "DESCRIPTION": "Federated mammography studies. Research software, not a medical device.",
    "VERSION": VERSION,
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "SCHEMA_PATH_PREFIX": "/api/v1/",
    # The default hook is omitted, so enums stay inline and need no component names.
    "POSTPROCESSING_HOOKS": ["federation.web.schema.postprocess_schema"],
}

LOGGING = logs.LOGGING_CONFIG
