"""What the manual says that a table and its quarantine hold, in plain Python. It imports nothing of the product.

A step is a function that changes a `Warehouse` and returns its counts, or None if it is skipped.
"""
