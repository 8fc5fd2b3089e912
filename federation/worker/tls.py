"""TLS verification of the worker's connections to the hub and to Redis."""

import re
import ssl
from typing import TextIO
from urllib.parse import urlsplit

import certifi

from federation.common.addresses import is_loopback
from federation.common.errors import SetupError

_DEFAULT_ADVICE = (
    "If a private CA, or a proxy that inspects TLS, signed the certificate, "
    "pass that CA's certificate with --ca FILE."
)
_STRICT_MODE_ADVICE = (
    "The certificate or its CA's does not follow RFC 5280 and must be reissued. A CA needs "
    "critical basicConstraints, keyUsage and subjectKeyIdentifier; the hub's certificate needs "
    "authorityKeyIdentifier."
)
# Keyed by OpenSSL's X509_V_ERR codes, of which 78 to 94 are those of strict verification.
_ADVICE_BY_VERIFY_CODE = {
    9: "Check this machine's clock.",
    10: "Check this machine's clock; if it is correct, the hub's certificate must be renewed.",
    62: "Use the host name in the hub's certificate.",
    64: "Use the host name in the hub's certificate.",
} | dict.fromkeys(range(78, 95), _STRICT_MODE_ADVICE)


def get_verification_advice(error: ssl.SSLCertVerificationError) -> str:
    return _ADVICE_BY_VERIFY_CODE.get(error.verify_code, _DEFAULT_ADVICE)


def read_ca_certificates(file: TextIO) -> str:
    """Return only the PEM certificates in `file`, so that a private key in it is never stored."""
    pem = "\n".join(
        re.findall(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", file.read())
    )
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except ssl.SSLError, ValueError, TypeError:
        raise SetupError(f"{file.name} contains no certificate in PEM format.") from None
    return pem + "\n"


def create_tls_context(ca_certificates: str) -> ssl.SSLContext:
    """Return a context that trusts the system's CAs, certifi's CAs and `ca_certificates`."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    if ca_certificates:
        context.load_verify_locations(cadata=ca_certificates)
    return context


def require_tls(url: str, *, scheme: str) -> None:
    """Raise `SetupError` unless `url` is a loopback URL or has the TLS scheme `scheme`."""
    if urlsplit(url).scheme != scheme and not is_loopback(url):
        raise SetupError(
            f"{url} is not a loopback address, so it must be accessed over TLS ({scheme}://). "
            f"Request the {scheme}:// URL from the coordinator."
        )
