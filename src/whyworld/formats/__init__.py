"""One adapter for each format of file, and `reading.read`, which is the way in.

`sources` walks what the user gives, and hands each file to its adapter: `text`, `spreadsheets` and
`parquet` for tables; `arrays`, `video` and `images`; `datasets`, `bags` and `archives`. Each ends
in a `Recording`, which the package `data` brings into line with the others.

To add a format of tables, write a module with a `read_table`, and list it in `registry`. A format
of whole data sets goes in `datasets.reader`.
"""
