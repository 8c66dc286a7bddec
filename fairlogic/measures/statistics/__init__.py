"""The mathematics of the auditor's statistics, on plain arrays. Nothing here knows of rules or tables."""
