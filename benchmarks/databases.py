"""`check` on a large table in PostgreSQL, beside a hand-written GROUP BY. Each is a whole process."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psycopg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import postgres

TABLE = """CREATE UNLOGGED TABLE decisions AS SELECT n AS id, 18 + floor(random() * 60)::int AS age,
    (ARRAY['F', 'M'])[1 + (random() < 0.5)::int] AS sex,
    (ARRAY['White', 'Black', 'Asian', 'Other'])[1 + floor(random() * 4)] AS race,
    random() AS score, random() < 0.6 AS approved FROM generate_series(1, {rows}) AS n"""
POLICY = """sensitive sex, race
let decision = {decision}
require impact_ratio(g) >= 0.8 for g in sex * race
"""
BY_HAND = """import sys, psycopg
query = "SELECT sex, race, count(*), sum(({decision})::int) FROM decisions GROUP BY sex, race"
print(psycopg.connect(sys.argv[1]).execute(query).fetchall())
"""


def measured(*command: str) -> tuple[float, float]:
    """The least seconds of three runs, and the most megabytes."""
    runs = []
    for _ in range(3):
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        runs.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
    return min(seconds for seconds, _ in runs), max(megabytes for _, megabytes in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    rows = parser.parse_args().rows
    with postgres.running() as server, tempfile.TemporaryDirectory() as folder:
        with psycopg.connect(**server, autocommit=True) as connection:
            connection.execute(TABLE.format(rows=rows))
            connection.execute("VACUUM ANALYZE decisions")
        policy = Path(folder) / "policy.fl"
        for decision in ("approved", "score >= 0.4"):
            policy.write_text(POLICY.format(decision=decision))
            theirs, _ = measured(
                "-c", BY_HAND.format(decision=decision), psycopg.conninfo.make_conninfo(**server)
            )
            address = postgres.address_of(server)
            ours, memory = measured(
                "-m", "fairlogic", "check", str(policy), "--data", address, "--table", "decisions"
            )
            print(f"{decision}: {ours:.2f} s, {memory:.0f} MB; by hand {theirs:.2f} s; {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
