"""One adapter for each format of file, and `reading.read`, which is the way in.

`sources` walks what the user gives, and hands each file to its adapter: `text`, `spreadsheets` and
`parquet` for tables; `arrays`, `video` and `images`; `datasets`, `bags`, `logs` and `archives`.
Each ends in a `Recording`, which the package `data` brings into line with the others. Bags and logs
come onto one clock through `channels`.

To add a format of tables, write a module with a `read_table`, and list it in `registry`. One of
logs has a `read_topics` instead. A format of whole data sets goes in `datasets.reader`.
"""
