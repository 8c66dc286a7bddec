"""Files and frames to tables and relations; formulas to frame expressions."""
