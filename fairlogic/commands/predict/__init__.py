"""`predict`, with the reasons for a refusal."""
