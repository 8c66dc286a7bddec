import hashlib
import json
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from forging import reissued
from helpers import people
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey

KEYS = {
    "ed25519": ed25519.Ed25519PrivateKey.generate,
    "ecdsa": lambda: ec.generate_private_key(ec.SECP256R1()),
    "rsa": lambda: rsa.generate_private_key(65537, 2048),
}
PEM = serialization.Encoding.PEM


def write_keys(name, kind="ed25519", password=None):
    key = KEYS[kind]()
    lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    Path(f"{name}.pem").write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, lock))
    public = key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    Path(f"{name}.pub").write_bytes(public)
    return SSlibKey.from_crypto(key.public_key())


@pytest.fixture
def certify(files, cli):
    policy = 'data "d.csv"\nsensitive sex\nlet decision = hired\nrequire impact_ratio(g) >= 0.1 for g in sex'
    files({"d.csv": people().to_csv(index=False), "p.fl": policy})
    return lambda *flags: cli("certify", "p.fl", "--out", "c", "--json", *flags)


@pytest.mark.parametrize("kind", KEYS)
def test_the_envelope_verifies_with_securesystemslib_alone(kind, certify, cli):
    key = write_keys("own", kind)
    assert certify("--sign", "own.pem").json["signed_by"] == key.keyid
    envelope = Envelope.from_dict(json.loads(Path("c/certificate.dsse.json").read_text()))
    assert list(envelope.verify([key], 1)) == [key.keyid]
    subjects = {own["name"]: own["digest"]["sha256"] for own in json.loads(envelope.payload)["subject"]}
    others = [file for file in Path("c").iterdir() if "dsse" not in file.name]
    assert subjects == {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in others}
    checked, unchecked = (
        cli("recheck", "c", "--json", *flags).json for flags in (["--signer", "own.pub"], [])
    )
    assert (checked["verdict"], checked["signed_by"], unchecked["signed_by"]) == ("pass", key.keyid, None)
    assert any(text.startswith("signature") for text in unchecked["unchecked"])


def retitled():
    document = json.loads(Path("c/certificate.json").read_text())
    reissued(Path("c"), document | {"title": "Approved by the regulator"})


def with_another_payload():
    envelope = json.loads(Path("c/certificate.dsse.json").read_text())
    Path("c/certificate.dsse.json").write_text(json.dumps(envelope | {"payload": "e30="}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: Path("c/certificate.dsse.json").unlink(), "there is none"),
        (lambda: Path("c/certificate.dsse.json").write_text("[1"), "no envelope"),
        (lambda: write_keys("own"), "not made with the given key"),
        (with_another_payload, "broken"),
        (retitled, "does not cover certificate.json"),
    ],
)
def test_a_missing_foreign_or_broken_signature_exits_1(change, message, certify, cli):
    write_keys("own")
    certify("--sign", "own.pem")
    change()
    run = cli("recheck", "c", "--signer", "own.pub", "--json")
    assert (run.status, run.json["signed_by"], message in run.json["differences"][0]) == (1, None, True)
    assert cli("recheck", "c").status == 0


def test_keys_that_cannot_be_used_are_found_before_the_work(certify, cli, monkeypatch):
    write_keys("own", password=b"secret")
    assert "FAIRLOGIC_KEY_PASSWORD" in str(certify("--sign", "own.pem").json["errors"])
    assert "no private key" in str(certify("--sign", "own.pub").json["errors"])
    assert not Path("c/certificate.json").exists()
    monkeypatch.setenv("FAIRLOGIC_KEY_PASSWORD", "secret")
    assert certify("--sign", "own.pem").status == 0
    assert cli("recheck", "c", "--signer", "own.pem").status == 2
    assert certify().status == 0 and not Path("c/certificate.dsse.json").exists()


@pytest.mark.parametrize(
    "signatures",
    [
        lambda own: [{"sig": own["sig"]}],
        lambda own: [{"sig": "AAAA"}, own],
        lambda own: [own | {"sig": own["sig"].replace("+", "-").replace("/", "_").rstrip("=")}],
    ],
)
def test_an_envelope_in_any_form_that_dsse_allows_is_true(signatures, certify, cli):
    key = write_keys("own")
    certify("--sign", "own.pem")
    envelope = json.loads(Path("c/certificate.dsse.json").read_text())
    envelope["signatures"] = signatures(envelope["signatures"][0])
    Path("c/certificate.dsse.json").write_text(json.dumps(envelope))
    assert cli("recheck", "c", "--signer", "own.pub", "--json").json["signed_by"] == key.keyid
