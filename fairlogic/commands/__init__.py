"""One short module for each command: it validates, loads, calls a job and writes."""
