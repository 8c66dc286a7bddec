"""`predict`: each row's score and decision alone, with the reasons for a refusal."""
