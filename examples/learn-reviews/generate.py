"""Writes a made-up conference, after Farnadi, Babaki and Getoor's "Fairness in relational domains" (2018).

Whether a review is positive depends on the paper's quality and, unfairly, on whether its author is a
student outside a top institution. The chances are those of Table 2 in the Fair-A3SL paper. The chances
of a paper's quality and of a positive summary are our own, as is the setting: of a paper's two
reviews, one has been received and one is pending.
"""

import argparse
import random
from pathlib import Path

# By (high quality, top institution, student).
POSITIVE_REVIEW = {
    (0, 0, 0): 0.15,
    (0, 0, 1): 0.05,
    (0, 1, 0): 0.20,
    (0, 1, 1): 0.15,
    (1, 0, 0): 0.85,
    (1, 0, 1): 0.50,
    (1, 1, 0): 0.85,
    (1, 1, 1): 0.90,
}
# By the number of positive reviews.
POSITIVE_SUMMARY = (0.05, 0.5, 0.95)
REVIEWERS = 30


def generate(folder: Path, papers: int = 400, seed: int = 0) -> None:
    rng = random.Random(seed)
    rows: dict[str, list[tuple[object, ...]]] = {}

    def add(name: str, *row: object) -> None:
        rows.setdefault(name, []).append(row)

    for number in range(papers):
        paper, author = f"paper{number}", f"author{number}"
        is_good, is_top, is_student = (int(rng.random() < chance) for chance in (0.4, 0.5, 0.4))
        add("submits", author, paper)
        add("student", author, is_student)
        add("quality", paper, is_good)
        positives = 0
        for stage, seat in zip(("received", "pending"), rng.sample(range(REVIEWERS), 2), strict=True):
            reviewer = f"reviewer{seat}"
            is_positive = int(rng.random() < POSITIVE_REVIEW[is_good, is_top, is_student])
            add("reviews", reviewer, paper)
            add(stage, reviewer, paper, is_positive)
            positives += is_positive
        add("papers", paper)
        add("summary", paper, int(rng.random() < POSITIVE_SUMMARY[positives]))
    folder.mkdir(parents=True, exist_ok=True)
    for name, listed in rows.items():
        (folder / f"{name}.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in listed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--papers", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    generate(Path("data"), given.papers, given.seed)
