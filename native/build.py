"""The cffi description of `effectgate._native`. setup.py names it."""

from pathlib import Path

from cffi import FFI

ffi = FFI()
ffi.cdef(Path("native/api.h").read_text(encoding="utf-8"))
ffi.set_source(
    "effectgate._native",
    '#include "index.h"',
    sources=["native/index.c", "native/batch.c", "native/shelf.c"],
    depends=sorted(str(header) for header in Path("native").glob("*.h")),
    include_dirs=["native"],
    # Without a compiler the build goes on, and the package uses its Python path.
    optional=True,
)
