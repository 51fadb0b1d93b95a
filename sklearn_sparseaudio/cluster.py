"""A Dask client under which a search outlives a worker. It needs the ``dask`` extra."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
from distributed import Client, Future


class DurableClient(Client):
    """A `distributed.Client` whose joblib jobs carry on when a worker is killed.

    joblib scatters each array argument, such as the frames and a fold's indices, to one worker.
    Dask cannot recover scattered data, so that worker's crash cancels the whole search. This client
    submits such an array as a task instead, which the scheduler keeps and can run again. In every
    other way it is a `distributed.Client`.
    """

    def scatter(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        """Place data on the cluster; a single object without placement options goes as a task."""
        several = isinstance(data, Collection) and not isinstance(data, np.ndarray)
        if several or args or kwargs.keys() - {"asynchronous", "hash"}:
            return super().scatter(data, *args, **kwargs)

        async def submit() -> Future:
            return self.submit(partial(_stored, data), pure=False)

        return self.sync(submit, asynchronous=kwargs.get("asynchronous"))


def _stored(data: Any) -> Any:
    return data
