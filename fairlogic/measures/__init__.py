"""Families of groups, count cubes, measure expressions and their intervals."""
