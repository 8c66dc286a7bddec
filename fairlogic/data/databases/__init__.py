"""Tables that a database or Spark holds, and counts for us."""
