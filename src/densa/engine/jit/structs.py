"""C structures that Python fills in and compiled code reads, declared by annotation."""

import ctypes
from typing import TYPE_CHECKING, Annotated, Any, Self, get_args

# An address in Python, and a typed pointer in compiled code. Reals have the dtype that the run computes in.
Reals = Annotated[Any, "real"]
Doubles = Annotated[Any, "float64"]
Ints = Annotated[Any, "int64"]
Indices = Annotated[Any, "int32"]
Bytes = Annotated[Any, "uint8"]

if TYPE_CHECKING:

    class Struct(ctypes.Structure):
        _kinds_: dict[str, Any]

        def __getitem__(self, index: int) -> Self:
            """In compiled code a structure is a pointer, and may be the first of an array."""

else:

    class _FromAnnotations(type(ctypes.Structure)):
        def __init__(cls, *args, **kwargs):
            super().__init__(*args, **kwargs)
            cls._kinds_ = {name: (*get_args(hint)[1:], hint)[0] for name, hint in cls.__annotations__.items()}
            if cls._kinds_:
                plain = {int: ctypes.c_int64, float: ctypes.c_double}
                cls._fields_ = [(name, plain.get(kind, ctypes.c_void_p)) for name, kind in cls._kinds_.items()]

    class Struct(ctypes.Structure, metaclass=_FromAnnotations):
        """Fields are 8 bytes each: an `int`, a `float`, a pointer to numbers, or a pointer to other structures."""
