"""``poptorch.DataLoader``"""

from __future__ import annotations

import enum
import itertools
from typing import Any, Iterator

import torch.utils.data

from ipu_impl.poptorch.nested import joined
from ipu_impl.poptorch.options import Error, Options, log, require


class DataLoaderMode(enum.IntEnum):
    Sync = 0
    Async = 1
    AsyncRebatched = 2


class DataLoader(torch.utils.data.DataLoader):
    """Yields what one call of a model takes: ``batch_size`` samples for each micro-batch.

    The last, short batch is dropped by default. Every ``mode`` loads synchronously.
    """

    def __init__(
        self,
        options: Options,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        num_workers: int = 0,
        drop_last: bool = True,
        persistent_workers: bool | None = None,
        auto_distributed_partitioning: bool = True,
        mode: DataLoaderMode = DataLoaderMode.Sync,
        async_options: dict[str, Any] | None = None,
        rebatched_worker_size: int | None = None,
        batch_sampler: Any = None,
        **kwargs: Any,
    ) -> None:
        require(isinstance(options, Options), "the first argument is a poptorch.Options")
        sampled = batch_sampler is not None
        if sampled and (batch_size != 1 or shuffle):
            raise Error("batch_sampler excludes batch_size and shuffle")
        options._freeze()
        size, count = getattr(batch_sampler, "batch_size", batch_size), options._micro_batches
        self.options = options
        self.combinedBatchSize = combined = None if size is None else size * count
        self._joined, self._drop_short = count if sampled else 1, drop_last
        super().__init__(
            dataset,
            batch_size=1 if sampled else combined,
            shuffle=shuffle,
            batch_sampler=batch_sampler,
            num_workers=num_workers,
            drop_last=drop_last and not sampled,
            persistent_workers=bool(
                num_workers if persistent_workers is None else persistent_workers
            ),
            **kwargs,
        )
        if not drop_last and combined and hasattr(dataset, "__len__") and len(dataset) % combined:
            log.warning(
                "With drop_last=False the last batch has %d samples, not %d, and a compiled "
                "model will refuse it.",
                len(dataset) % combined,
                combined,
            )

    def __iter__(self) -> Any:
        batches = super().__iter__()
        return batches if self._joined == 1 else self._join(batches)

    def _join(self, batches: Iterator[Any]) -> Iterator[Any]:
        while group := list(itertools.islice(batches, self._joined)):
            if len(group) == self._joined or not self._drop_short:
                yield joined(group)

    def terminate(self) -> None:
        """There is no asynchronous worker to stop."""
