"""Recordings on the host, and a reader for each format.

`reading.read` is the way in, and `Trajectories` what comes out. In between, `files` picks a reader:
`text`, `tables`, `arrays`, `images`, `video`, `datasets` or `archives`. Each gives a `Recording`,
which `columns`, `kinds` and `timing` bring into line with the others. `long` is for what does not
fit in memory, and `stream` for what has yet to arrive.
"""
