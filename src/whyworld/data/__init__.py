"""Recordings on the host, whatever format they came in.

The package `formats` reads files. A table's rows come from it as a `Source` of batches (`tables`),
get their roles (`columns`, `kinds`) and a clock (`timing`), and become the episodes of a
`Recording`. `assembly` makes `Trajectories` of those. `long` is for what does not fit in memory,
and `stream` for what has yet to arrive.
"""
