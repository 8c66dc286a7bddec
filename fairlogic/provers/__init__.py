"""The provers, one for each form of model."""
