"""Tables with a row per reading, as historians and time-series databases export them.

`layout` recognises one, `quality` judges its readings, `ticks` finds a clock for all its tags, and
`pivot` gives each tag a column.
"""
