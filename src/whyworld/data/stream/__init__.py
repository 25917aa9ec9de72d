"""Following a source that may never end, in constant memory.

A stream is parsed and resampled as a file is. What differs is here: a bad cell is missing rather
than refused (`rows`), and the pace and the breaks of a run are found as it goes (`frames`). No
result depends on how the rows are batched.
"""
