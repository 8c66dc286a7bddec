"""`infer`, and solving a grounded program again."""
