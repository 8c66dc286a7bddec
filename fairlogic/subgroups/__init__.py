"""Finds the subgroups that a measure singles out, exactly, and says how much of that is chance."""
