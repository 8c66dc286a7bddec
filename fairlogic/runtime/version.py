"""The release."""

VERSION = "0.3.0"
# The version of every `--json` document.
RESULT_FORMAT = 1
