"""Writes the certificates of this folder. It is not run again once 0.3.0 is released."""

import os
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import fairlogic
from fairlogic.cli.main import app

os.chdir(Path(__file__).parent)
key = Ed25519PrivateKey.generate()
pem = serialization.Encoding.PEM
Path("public.pem").write_bytes(
    key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
)
with tempfile.TemporaryDirectory() as folder:
    private = Path(folder, "key.pem")
    private.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    alternatives = {"logistic": "../0.2.0/logistic.skops"}
    fairlogic.load("../0.2.0/forest.fl").certify(
        out="forest-certificate", alternatives=alternatives, sign=private
    )
fairlogic.load("../0.2.0/learned.fl").certify(out="learned-certificate", owner="Hiring", period="2026")
fairlogic.load("../0.2.0/learned.fl").certify(out="joint-certificate", joint=True)
fairlogic.load("pay.fl").certify(out="pay-certificate")
app(["ll144", "../0.2.0/people.csv", "--selected", "hired", "--job", "w", "--out", "ll144-certificate"])
