"""Claims about every input: the model is read into a form, a prover searches, and a referee confirms."""
