"""Results for a terminal, a JUnit report or a plot."""
