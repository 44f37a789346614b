"""The SMTP door's certificate."""

import ipaddress
import os
import re
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from console.runtime import home
from console.runtime.errors import StartupError

CERTIFICATE, KEY = "ONCEWARD_SMTP_CERT", "ONCEWARD_SMTP_KEY"


def context(self_signed: str | None = None) -> ssl.SSLContext | None:
    """From the files that the variables name, or else self-signed for this host name, or none."""
    certificate, key = os.environ.get(CERTIFICATE), os.environ.get(KEY) or None
    if key and not certificate:
        raise StartupError(f"{CERTIFICATE}: is needed with {KEY}")
    if not certificate and self_signed:
        certificate, key = map(str, _self_signed(self_signed))
    if not certificate:
        return None
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no password given, OpenSSL would ask for one at the terminal.
        tls.load_cert_chain(certificate, key, password="")
    except OSError as error:
        why = "not a PEM certificate and its unencrypted key"
        why = why if isinstance(error, ssl.SSLError) else str(error.strerror)
        raise StartupError(f"{CERTIFICATE} and {KEY}: cannot be used: {why}") from None
    return tls


def _self_signed(name: str) -> tuple[Path, Path]:
    """Kept in the home, so that a client which trusts it goes on doing so after a restart."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,63}", name):
        raise StartupError("--self-signed must be a host name, such as mail.example.com")
    certificate_file, key_file = (home.path() / f"{name}.{end}" for end in ("crt", "key"))
    if certificate_file.exists():
        return certificate_file, key_file
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    names = [
        *map(x509.DNSName, (name, "localhost")),
        x509.IPAddress(ipaddress.ip_address("127.0.0.1")),
    ]
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=3650))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key_file.touch(mode=0o600)
    key_file.write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
    # Last and whole, since its presence says that both are there.
    (partial := certificate_file.with_suffix(".new")).write_bytes(certificate.public_bytes(pem))
    partial.replace(certificate_file)
    return certificate_file, key_file
