"""Polars gives text and bytes as views, which pyarrow cannot always measure or write."""

import functools

import pyarrow as pa
import pyarrow.parquet as pq

_PLAIN = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def replaced(schema: pa.Schema) -> pa.Schema:
    """With plain types in place of the views that this version of pyarrow fails on."""
    return pa.schema(map(_replaced, schema), schema.metadata)


def _replaced(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_dictionary(kind):
        # No version writes these, which are the categories of Polars.
        if _is_view(kind.value_type):
            kind = pa.dictionary(kind.index_type, _PLAIN[kind.value_type], kind.ordered)
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_replaced, kind))
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_replaced(kind.value_field))
    elif pa.types.is_fixed_size_list(kind):
        kind = pa.list_(_replaced(kind.value_field), kind.list_size)
    elif _is_view(kind) and not _are_supported():
        kind = _PLAIN[kind]
    return field.with_type(kind)


def _is_view(kind: pa.DataType) -> bool:
    # An extension type may have no hash.
    return kind in tuple(_PLAIN)


@functools.cache
def _are_supported() -> bool:
    table = pa.table({"text": pa.array(["a"], pa.string_view())})
    try:
        pq.write_table(table, pa.BufferOutputStream())
        return bool(table.nbytes)
    except pa.ArrowException:
        return False
