"""The forms of a model that provers and checkers read."""
