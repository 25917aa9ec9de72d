"""Tests of whether a mechanism changed, and of what is to blame. docs/diagnosis.md has the method.

`signals` -> `residuals` -> `windows` -> `detector` -> `attribution` and `changes`, driven by
`recording` for a whole input and by `monitor` for a stream. `fitting` makes the `calibration`.
"""
