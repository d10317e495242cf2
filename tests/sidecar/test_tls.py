import subprocess

import pytest
from click.testing import CliRunner

from effectgate import Gate, InvalidValue, Tls, Unreachable
from effectgate.cli import main
from effectgate.sidecar.listening import Listener, ServerTls


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """`ca` signed `server` and `client`. Nobody signed `stranger`."""
    folder = tmp_path_factory.mktemp("pem")
    signed = "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
    for name, more in {"ca": "", "stranger": "", "server": signed, "client": signed}.items():
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
            f" -subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


def as_client(pem, name):
    return Tls(ca=pem / "ca.crt", cert=pem / f"{name}.crt", key=pem / f"{name}.key")


# A Listener binds nothing until it is told to.
@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.1", "0", "localhost.example"])
def test_an_address_beyond_loopback_needs_tls(pem, host):
    with pytest.raises(InvalidValue, match="needs TLS"):
        Listener(f"{host}:7411")
    Listener(f"{host}:7411", ServerTls(pem / "server.crt", pem / "server.key"))


def test_tls_serves_those_who_trust_its_certificate_and_no_plaintext(start_sidecar, pem):
    sidecar = start_sidecar(
        listen="127.0.0.1:0", tls=ServerTls(pem / "server.crt", pem / "server.key")
    )
    with pytest.raises(Unreachable):
        sidecar.gate(tls=Tls(ca=pem / "stranger.crt"), deadline=0.3)
    with pytest.raises(Unreachable):
        Gate(sidecar.url.replace("grpcs:", "grpc:"), token=sidecar.token(), deadline=0.3)
    gate = sidecar.gate(tls=Tls(ca=pem / "ca.crt"))
    assert gate.submit("r", "k", "charge", {}).kind == "released"


def test_mutual_tls_needs_a_signed_certificate_and_still_a_token(spawn_sidecar, pem):
    served = "--tls-cert", pem / "server.crt", "--tls-key", pem / "server.key"
    sidecar = spawn_sidecar(*served, "--tls-client-ca", pem / "ca.crt", listen="127.0.0.1:0")
    for tls in (Tls(ca=pem / "ca.crt"), as_client(pem, "stranger")):
        with pytest.raises(Unreachable):
            sidecar.gate(tls=tls, deadline=0.3)
    hold = sidecar.gate(tls=as_client(pem, "client")).submit("r", "k", "refund", {}).hold

    words = ["approve", hold.id, "--gate", sidecar.url, "--tls-ca", f"{pem}/ca.crt"]
    words += "--tls-cert", f"{pem}/client.crt", "--tls-key", f"{pem}/client.key"
    refused = CliRunner().invoke(main, words, env={"EFFECTGATE_TOKEN": "wrong"})
    assert "unknown or revoked" in refused.stderr
    token = sidecar.token("approver", "dana")
    assert "by dana" in CliRunner().invoke(main, words, env={"EFFECTGATE_TOKEN": token}).stdout


@pytest.mark.parametrize(
    "files",
    [
        ("server.crt", "client.key"),
        ("server.key", "server.key"),
        ("server.crt", "server.key", "ca.key"),
    ],
)
def test_a_wrong_file_is_named(pem, files):
    with pytest.raises(InvalidValue, match=f"{files[-1]} .* not a PEM certificate"):
        Listener("127.0.0.1:0", ServerTls(*(pem / name for name in files)))


def test_a_client_authority_alone_does_not_serve_plaintext(pem, tmp_path, socket_path):
    words = ["serve", "--gate", f"{tmp_path}/gate.db", "--listen", f"unix:{socket_path}"]
    result = CliRunner().invoke(main, [*words, "--tls-client-ca", f"{pem}/ca.crt"])
    assert (result.exit_code, socket_path.exists()) == (2, False)
    assert "--tls-cert" in result.stderr
