"""What a forger does: edits a certificate, and makes its pages and hashes agree again."""

import json
from contextlib import suppress

from fairlogic.certificate import folder
from fairlogic.certificate.pages import pages


def reissued(out, document, with_pages=True):
    """The pages of an earlier format, or of facts that cannot be drawn, stay as they are."""
    with suppress(Exception):
        for name, text in pages(document).items() if with_pages and document["format"] == 3 else ():
            (out / name).write_text(text, encoding="utf-8")
    hashes = {file.name: folder.text_hash(file.read_bytes()) for file in out.iterdir()}
    document["files"] = {name: hashes.get(name, own) for name, own in document["files"].items()}
    (out / "certificate.json").write_text(json.dumps({**document, "digest": folder.digest(document)}))
