"""Delimited text, such as CSV.

Bytes become `lines` (`decoding`), whose separator (`layout`), header (`head`) and footer (`footer`)
are found (`parser`), and which then become cells (`delimited`). `reader` does so for a file, and
`stream` for bytes as they come (`arrivals`).
"""
