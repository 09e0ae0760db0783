"""Converts a column of vectors a part at a time, for Arrow data, Parquet files and Spark alike.

A column is a tensor whose axis 0 counts its rows. Its codes take the column's place, and their
encoding goes into the field's metadata. Parameters that belong to single rows go beside the codes,
in a struct.

`sources` turns a caller's data into parts, and a `Column` reads one column of those. A `Conversion`
passes it through a `Quantizer` or a `Dequantizer`, and a `Job` writes that to a `Destination`.
"""
