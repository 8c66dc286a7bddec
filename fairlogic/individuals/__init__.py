"""Finds the inputs whose decision changes when only a sensitive attribute does, in any black box."""
