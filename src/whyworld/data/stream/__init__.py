"""Rows as they arrive, read as a table would be, in constant memory.

Bytes (`source`) become lines (`lines`) and then cells (`text`), or cells come from Python
(`objects`). Cells become a model's numbers (`rows`), and those its frames (`frames`). Past the
header, every stage takes one row at a time, so it does not matter how rows are batched.
"""
