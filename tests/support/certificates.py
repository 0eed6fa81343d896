"""A key, its certificate for 127.0.0.1, and the authority's, in one file."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_certificate(path):
    """Like one from a plain `openssl req -x509`, the authority states no key usage."""
    key, root_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    name, root = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("stand-in", "root"))
    now, day, pem = datetime.now(UTC), timedelta(days=1), serialization.Encoding.PEM

    def issued(serial, subject, its_key, extension):
        draft = x509.CertificateBuilder(
            root, subject, its_key.public_key(), serial, now - day, now + day
        )
        signed = draft.add_extension(extension, critical=False).sign(root_key, hashes.SHA256())
        return signed.public_bytes(pem)

    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    authority = x509.BasicConstraints(ca=True, path_length=None)
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + issued(2, name, key, address) + issued(1, root, root_key, authority))
