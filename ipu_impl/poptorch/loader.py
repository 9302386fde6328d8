"""PopTorch's loaders. Here they all load synchronously."""

from __future__ import annotations

import itertools
from typing import Any, Iterator

import torch.utils.data

from ipu_impl.poptorch._logging import logger
from ipu_impl.poptorch.enums import DataLoaderMode, SharingStrategy
from ipu_impl.poptorch.nested import joined, map_tensors, tensors_in
from ipu_impl.poptorch.options import Options
from ipu_impl.poptorch.poptorch_core import Error, require


class DataLoader(torch.utils.data.DataLoader):
    """Yields what one call of a model takes: ``batch_size`` samples for each micro-batch.

    The last, short batch is dropped by default.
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
        self.options, self._mode = options, mode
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
            logger.warning(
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


class AsynchronousDataAccessor:
    """Yields a loader's or dataset's items, in batches of ``rebatched_size`` if that is given."""

    def __init__(
        self,
        dataset: Any,
        buffer_size: int = 3,
        miss_sleep_time_in_ms: float = 0.1,
        load_indefinitely: bool = True,
        early_preload: bool = False,
        sharing_strategy: SharingStrategy = SharingStrategy.ForkServer,
        rebatched_size: int | None = None,
    ) -> None:
        if isinstance(dataset, DataLoader):
            if dataset._mode != DataLoaderMode.Sync:
                raise Error("This DataLoader is asynchronous already: use it as it is.")
            whole = dataset._drop_short or (dataset.combinedBatchSize or 1) == 1
            require(whole or rebatched_size, "a loader with drop_last=False needs rebatched_size")
        require(rebatched_size is None or rebatched_size > 1, "rebatched_size is None or over 1")
        self._dataset, self.rebatched_size = dataset, rebatched_size
        self._items = self._load()

    def _load(self) -> Iterator[Any]:
        size = self.rebatched_size
        pending: list[Any] = []
        if size is None:
            yield from self._dataset
            return
        for batch in self._dataset:
            pending = [joined([*pending, batch])]
            while len(tensors_in(pending)[0]) >= size:
                yield map_tensors(lambda tensor: tensor[:size], pending[0])
                pending = map_tensors(lambda tensor: tensor[size:], pending)
        if pending and len(tensors_in(pending)[0]) and not getattr(self._dataset, "drop_last", 1):
            yield pending[0]

    def __len__(self) -> int:
        if self.rebatched_size is None:
            return len(self._dataset)
        return len(self._dataset) * self._dataset.batch_size // self.rebatched_size

    def __iter__(self) -> AsynchronousDataAccessor:
        self._items = self._load()
        return self

    def __next__(self) -> Any:
        return next(self._items)

    def terminate(self) -> None:
        """There is no worker to stop."""
