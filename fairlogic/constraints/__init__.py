"""A policy's lines as constraints on the rows' decisions, for `infer`, `learn` and `repair`.

`effects` has what each row's decision adds to a mean. From that, a line becomes exact `inequalities` where it
has them, or `tangents` where one model stands. `margins` tightens either kind so that it holds on new rows,
and `dual` gives the multipliers.
"""
