"""`export`: a table's rule model, written for use without fairlogic."""
