"""Delimited text, such as CSV.

Bytes become lines (`decoding`), whose separator (`layout`), header (`head`) and footer (`footer`)
are found, and which then become cells (`parser`). `reader` does so for a file, and `stream` for
bytes as they come (`arrivals`).
"""
