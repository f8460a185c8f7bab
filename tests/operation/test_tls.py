"""A Temporal behind mutual TLS: the local server, through a loopback proxy that ends the TLS."""

import asyncio
import ssl
from contextlib import suppress
from datetime import timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from steadyhand.clock import wall_time
from steadyhand.errors import UserError
from workers.connection import connect


def write_certificate(folder):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    day = timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, wall_time() - day, wall_time() + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return str(folder / "cert.pem"), str(folder / "key.pem")


async def test_the_environment_supplies_certificates_and_an_api_key(endpoints, tmp_path, monkeypatch):
    async def pipe(reader, writer):
        with suppress(OSError):
            while chunk := await reader.read(65536):
                writer.write(chunk)
        writer.close()

    async def relay(reader, writer):
        answers, questions = await asyncio.open_connection(*endpoints.temporal_address.split(":"))
        await asyncio.gather(pipe(reader, questions), pipe(answers, writer))

    certificate, key = write_certificate(tmp_path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    proxy = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    try:
        monkeypatch.setenv("TEMPORAL_ADDRESS", address)
        monkeypatch.setenv("TEMPORAL_API_KEY", "MarkedApiKey")
        with pytest.raises(UserError, match="cannot reach Temporal") as refusal:
            await connect(address)
        assert "MarkedApiKey" not in str(refusal.value)

        monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", certificate)
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_CERT_PATH", certificate)
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_KEY_PATH", key)
        client = await connect(address)
        assert (await client.count_workflows("WorkflowId = 'none'")).count == 0
        assert client.api_key == "MarkedApiKey"
    finally:
        proxy.close()
