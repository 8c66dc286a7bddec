"""One pass over the rows, which gives the exact sums that the lines need."""
