"""Where one space's large arrays lie: in memory up to a limit, and past it in mapped temporary files."""

import math
import mmap
import tempfile
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike, NDArray

SMALL = 1 << 18  # bytes. A smaller array is always on the heap.
_HUGE = 1 << 25  # NumPy asks for huge pages, and the allocator maps it apart


class NoRoom(OSError):
    pass


class Allowance:
    """The files have no name, and go with their arrays. The system may drop their pages whenever it needs memory."""

    def __init__(self, limit: float = math.inf) -> None:
        self._limit = limit * 7 / 8  # the rest is for small arrays
        self._held: WeakValueDictionary[int, NDArray[np.uint8]] = WeakValueDictionary()
        self._files: WeakSet[mmap.mmap] = WeakSet()

    @property
    def on_disk(self) -> int:
        return sum(map(len, self._files))

    def fits(self, size: int) -> bool:
        return size < SMALL or size + sum(map(len, self._held.values())) <= self._limit

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        return self._bytes(math.prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)

    def copies(self, *parts: NDArray[Any]) -> list[NDArray[Any]]:
        """Of flat arrays, the widest type first. They share one buffer, since each file takes a descriptor."""
        whole = self._bytes(sum(part.nbytes for part in parts))
        np.concatenate([part.view(np.uint8) for part in parts], out=whole)
        pieces = np.split(whole, np.cumsum([part.nbytes for part in parts[:-1]], dtype=int))
        return [piece.view(part.dtype) for piece, part in zip(pieces, parts, strict=True)]

    def release(self) -> None:
        """Hands the files' pages back to the system's cache."""
        for file in self._files if hasattr(mmap, "MADV_DONTNEED") else ():
            file.madvise(mmap.MADV_DONTNEED)

    def _bytes(self, size: int) -> NDArray[np.uint8]:
        if size < SMALL:
            return np.zeros(size, np.uint8)
        if not self.fits(size):
            self.release()
            self._files.add(file := _mapped_file(size))
            return np.frombuffer(file, np.uint8)
        # One of middling size gets pages of its own. On the heap it would pin the temporary arrays around it.
        held = (
            np.zeros(size, np.uint8)
            if size > _HUGE
            else np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)
        )
        self._held[id(held)] = held
        return held


def _mapped_file(size: int) -> mmap.mmap:
    try:
        with tempfile.TemporaryFile() as file:
            # Written out, since a full disk under a sparse file would kill the process.
            file.writelines([bytes(SMALL)] * (size // SMALL) + [bytes(size % SMALL)])
            file.flush()
            return mmap.mmap(file.fileno(), size)
    except OSError as error:
        raise NoRoom(error) from error
