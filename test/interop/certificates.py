"""Certificates for the tests of TLS, made afresh for each run."""
import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM
DAY = datetime.timedelta(days=1)
LOOPBACK = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]


def named(common_name):
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


class Authority:
    """`trust_store` is the path of its own certificate."""

    def __init__(self, folder, name):
        self.folder = folder
        self.name = named(name)
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.trust_store = folder / f"{name}.pem"
        self.trust_store.write_bytes(self._sign(
            self.name, self.key, x509.BasicConstraints(ca=True, path_length=None), DAY))

    def _sign(self, subject, key, extension, left):
        now = datetime.datetime.now(datetime.timezone.utc)
        return (x509.CertificateBuilder(self.name, subject, key.public_key(),
                                        x509.random_serial_number(), now - 2 * DAY, now + left)
                .add_extension(extension, critical=False)
                .sign(self.key, hashes.SHA256()).public_bytes(PEM))

    def issue(self, name, hosts=LOOPBACK, subject=None, left=DAY, password=None):
        """Returns the path of a key store."""
        key = ec.generate_private_key(ec.SECP256R1())
        lock = (serialization.BestAvailableEncryption(password.encode()) if password
                else serialization.NoEncryption())
        store = self.folder / f"{name}.pem"
        store.write_bytes(
            key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, lock)
            + self._sign(subject or named(name), key, x509.SubjectAlternativeName(hosts), left))
        store.chmod(0o600)
        return store
