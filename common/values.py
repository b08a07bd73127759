"""Frozen, typed values that cross a boundary, and their bytes. Decoding builds plain data and nothing else."""

import hashlib
import struct
from typing import Annotated, Any

import msgpack
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

Array = NDArray[Any]
FloatArray = NDArray[np.float64]

_DTYPES = tuple(np.dtype(code) for code in ("<f8", "<f4", "<i8", "<i4"))


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def _array_of(dtype: type) -> PlainValidator:
    return PlainValidator(lambda value: np.asarray(value, dtype, order="C"))


_AS_LIST = PlainSerializer(lambda array: array.tolist(), when_used="json")
Floats = Annotated[Array, _array_of(np.float64), _AS_LIST]
Floats32 = Annotated[Array, _array_of(np.float32), _AS_LIST]
Ints = Annotated[Array, _array_of(np.int64), _AS_LIST]
Ints32 = Annotated[Array, _array_of(np.int32), _AS_LIST]
AnyArray = Annotated[Array, PlainValidator(np.asarray)]


def _encode(value: object) -> object:
    if isinstance(value, np.ndarray):
        shape = struct.pack(f"<{value.ndim}IB", *value.shape, value.ndim)
        return msgpack.ExtType(_DTYPES.index(value.dtype), value.tobytes() + shape)
    if isinstance(value, Value):
        return value.__dict__
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise TypeError(f"cannot pack a {type(value).__name__}")


def _decode(code: int, data: bytes) -> Array:
    """The elements, then the shape, then the number of dimensions."""
    try:
        shape = struct.unpack_from(f"<{data[-1]}I", data, -1 - 4 * data[-1])
    except struct.error as error:
        raise ValueError("not an array") from error
    return np.ndarray(shape, _DTYPES[code], bytearray(data))


def pack(value: object) -> bytes:
    return bytes(msgpack.packb(value, default=_encode))


def unpack(data: bytes) -> Any:
    """Plain containers and arrays, which the caller validates into a `Value`."""
    return msgpack.unpackb(data, ext_hook=_decode)


def digest_of(value: object) -> bytes:
    return hashlib.sha256(pack(value)).digest()
