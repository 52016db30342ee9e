"""Reads the objects of data libraries. None is imported here: a tool that returns one has it."""

import io
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any

from turnwire.tools.results.shapes import Items, Pairs, attributes, table
from turnwire_schemas.images import Image

Reader = Callable[[Any], Any]


@lru_cache(maxsize=1024)
def reader_for(kind: type) -> Reader | None:
    if hasattr(kind, "_sa_class_manager"):
        return _sqlalchemy_object
    names = (f"{each.__module__.partition('.')[0]}.{each.__name__}" for each in kind.__mro__)
    return next((_READERS[name] for name in names if name in _READERS), None)


def _numpy_scalar(value: Any) -> Any:
    match value.dtype.kind:
        case "f":
            return float(str(value))  # Widening a float32 would make 0.1 into 0.10000000149.
        case "M":
            return None if (text := str(value)) == "NaT" else text
        case "m":
            return value.astype("timedelta64[us]").item()
        case "c":
            return complex(value)
        case "V" if value.dtype.names:
            return Pairs((name, value[name]) for name in value.dtype.names)
    return value.item()


def _numpy_array(array: Any) -> Any:
    if type(array).__name__ == "matrix":  # Each of its rows is a matrix again.
        array = array.A
    return Items(array) if array.ndim else array[()]


def _cells(values: Any) -> Iterator[Any]:
    """To pandas, NaN is a missing value."""
    is_missing = sys.modules["pandas"].isna
    return (None if is_missing(value) is True else value for value in values)


def _is_labelled(index: Any) -> bool:
    """Row numbers say nothing, also after a filter has left gaps in them."""
    return any(name is not None for name in index.names) or index.dtype.kind not in "iu"


def _pandas_frame(frame: Any) -> Items:
    names = list(frame.columns)
    columns = [frame.iloc[:, number].array for number in range(len(names))]
    if _is_labelled(index := frame.index):
        names[:0] = ["index" if name is None else name for name in index.names]
        columns[:0] = [index.get_level_values(level) for level in range(index.nlevels)]
    return table(names, zip(*map(_cells, columns), strict=True))


def _pandas_series(series: Any) -> Any:
    cells = _cells(series.array)
    return (
        Pairs(zip(series.index, cells, strict=True)) if _is_labelled(series.index) else Items(cells)
    )


def _row(row: Any) -> Any:
    """A query may give its rows as dicts or named tuples, whose names the author did not write."""
    if isinstance(row, Mapping):
        return attributes(row.items())
    if isinstance(row, Sequence) and hasattr(row, "_fields"):
        return attributes(zip(row._fields, row, strict=True))
    return row


def _query(rows: Any) -> Items:
    return Items(map(_row, rows))


def _sqlalchemy_object(instance: Any) -> Pairs:
    """Its columns, and the relationships that are loaded. Following others could read it all."""
    state = sys.modules["sqlalchemy"].inspect(instance)
    mapper = state.mapper
    keys = [mapper.get_property_by_column(column).key for column in mapper.primary_key]
    known = dict(zip(keys, state.identity or (), strict=False))
    for column in mapper.column_attrs:
        if column.key in state.dict or (not state.detached and not column.deferred):
            known[column.key] = getattr(instance, column.key)
        elif column.key in state.expired_attributes:
            known.setdefault(column.key, "[not loaded: its session has closed]")
    related = [each.key for each in mapper.relationships if each.key in state.dict]
    pairs = [*known.items(), *[(key, state.dict[key]) for key in related]]
    hidden = {
        n for n, field in getattr(type(instance), "model_fields", {}).items() if field.exclude
    }
    return attributes(pair for pair in pairs if pair[0] not in hidden)


def _sqlalchemy_result(result: Any) -> Any:
    return Items(result) if getattr(result, "returns_rows", True) else {"rowcount": result.rowcount}


def _django_object(instance: Any) -> Pairs:
    names = [field.attname for field in instance._meta.concrete_fields]
    names += [name for name in vars(instance) if name not in names and not name.startswith("_")]
    return attributes((name, getattr(instance, name)) for name in names if name in vars(instance))


def _protobuf_message(message: Any) -> Any:
    to_dict = import_module("google.protobuf.json_format").MessageToDict
    return to_dict(message, preserving_proto_field_name=True)


def _pillow_image(image: Any) -> Image:
    """A photograph stays a JPEG: as a PNG it would be ten times as large."""
    file = io.BytesIO()
    if image.format == "JPEG":
        image.save(file, "JPEG", quality="keep")
    else:
        image.convert("RGBA" if "A" in image.mode or image.mode == "P" else "RGB").save(file, "PNG")
    return Image(file.getvalue())


_READERS: dict[str, Reader] = {
    "collections.UserString": str,
    "ipaddress.IPv4Network": str,
    "ipaddress.IPv6Network": str,
    "sqlite3.Row": lambda row: attributes(zip(row.keys(), row, strict=True)),
    "psycopg2.RealDictRow": _row,
    "numpy.generic": _numpy_scalar,
    "numpy.ndarray": _numpy_array,
    "numpy.MaskedConstant": lambda _: None,
    "pandas.NAType": lambda _: None,
    "pandas.NaTType": lambda _: None,
    "pandas.DataFrame": _pandas_frame,
    "pandas.Series": _pandas_series,
    "pandas.Index": lambda index: Items(_cells(index)),
    "pandas.ExtensionArray": lambda array: Items(_cells(array)),
    "pandas.Interval": str,
    "polars.DataFrame": lambda frame: table(frame.columns, frame.iter_rows()),
    "polars.LazyFrame": lambda frame: frame.collect(),
    "polars.Series": Items,
    "pyarrow._Tabular": lambda rows: rows.to_pylist(),
    "pyarrow.Array": Items,
    "pyarrow.ChunkedArray": Items,
    "pyarrow.Scalar": lambda scalar: scalar.as_py(),
    "sqlalchemy.Result": _sqlalchemy_result,
    "sqlalchemy.Row": _row,
    "sqlalchemy.RowMapping": _row,
    "django.QuerySet": _query,
    "django.Model": _django_object,
    "django.FieldFile": lambda file: file.name or None,
    "django.BaseManager": lambda manager: manager.all(),
    "django.Promise": str,
    "peewee.Model": lambda row: attributes(row.__data__.items()),
    "peewee.SelectBase": _query,
    "PIL.Image": _pillow_image,
    "google.Message": _protobuf_message,
}
