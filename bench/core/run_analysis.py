"""Caches what has been computed from a run, so that its requests are processed only once."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

Result = TypeVar("Result")
MAX_RESULTS = 2000
MAX_SAVED_RESULTS = 1500


class ArrayStore(Protocol):
    """Saves one step's arrays. They are large, so each is read only when it is needed."""

    def load(self, key: str) -> bytes | None: ...

    def save(self, key: str, data: bytes) -> None: ...


class Analysis:
    """The cache of one run or step. A run never changes, so nothing in it goes stale.

    `saved` holds the results that are small but slow to compute, encoded. The store keeps it
    between processes.
    """

    def __init__(
        self,
        saved: dict[str, bytes] | None = None,
        prefix: str = "",
        arrays: ArrayStore | None = None,
    ) -> None:
        self.saved = {} if saved is None else saved
        self._prefix = prefix
        self._arrays = arrays
        self._results: dict[Hashable, Any] = {}

    def for_step(self, number: int, arrays: ArrayStore) -> "Analysis":
        """Returns a cache for one of the run's steps, whose results are saved with the run's."""
        return Analysis(self.saved, f"{number} ", arrays)

    def result(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Returns the result for the key, which is computed once and kept in memory."""
        try:
            return cast(Result, self._results[key])
        except KeyError:
            value = compute()
        if len(self._results) >= MAX_RESULTS:
            self._results = {}
        self._results[key] = value
        return value

    def saved_result(self, key: str, result_type: Any, compute: Callable[[], Result]) -> Result:
        """Like `result`, but also keeps the result in `saved`."""

        def load_or_compute() -> Result:
            encoded = self.saved.get(self._prefix + key)
            if encoded is None:
                encoded = msgspec.msgpack.encode(compute(), enc_hook=float)
                if len(self.saved) < MAX_SAVED_RESULTS:
                    self.saved[self._prefix + key] = encoded
            # A fresh one is decoded too, since NumPy's numbers slow down every sum they enter.
            return cast(Result, msgspec.msgpack.decode(encoded, type=result_type))

        return self.result(key, load_or_compute)

    def saved_array(
        self, key: str, compute: Callable[[], NDArray[np.float64]]
    ) -> NDArray[np.float64]:
        """Like `result`, but also keeps the array in the `ArrayStore`, if there is one."""

        def load_or_compute() -> NDArray[np.float64]:
            if self._arrays is None:
                return compute()
            data = self._arrays.load(key)
            if data is None:
                data = compute().astype("<f8").tobytes()
                self._arrays.save(key, data)
            return np.frombuffer(data, "<f8")

        return self.result(key, load_or_compute)
