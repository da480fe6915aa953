"""Fetching the row groups of a streamed Parquet data set in any order, each byte once.

For each row group `datasets` opens the file anew, fetches its footer and reads 5 MiB ahead, which for groups of a
thousand sentences is many times the group itself. It has no setting for that, so its table reader is replaced.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import datasets
import pyarrow
from datasets.builder import Key
from datasets.packaged_modules.parquet.parquet import Parquet
from datasets.utils.file_utils import xopen
from pyarrow import parquet


def by_row_group(dataset: datasets.IterableDataset) -> datasets.IterableDataset:
    """The same rows, with each row group as a shard. Any other kind of data set is just resharded."""
    sharded = dataset.reshard()
    source = sharded._ex_iterable
    while hasattr(source, "ex_iterable"):  # below any `map` or `filter`
        source = source.ex_iterable
    builder = getattr(getattr(source, "generate_tables_fn", None), "__self__", None)
    if isinstance(builder, Parquet) and builder.config.filters is None and all(source.kwargs["row_groups_list"]):
        source.generate_tables_fn = _Reader(builder)
    return sharded


class _Reader:
    def __init__(self, builder: Parquet) -> None:
        self.builder = builder
        self.download = datasets.DownloadConfig(token=builder.token, storage_options=builder.storage_options)
        self.footers: dict[str, parquet.FileMetaData] = {}

    def __deepcopy__(self, memo: Any) -> "_Reader":
        """`datasets` copies a stream for each pass, and all passes can share the footers."""
        return self

    def __call__(
        self, files: Sequence[str], row_groups_list: Sequence[Sequence[int]]
    ) -> Iterator[tuple[Key, pyarrow.Table]]:
        for number, (name, groups) in enumerate(zip(files, row_groups_list, strict=True)):
            with xopen(name, "rb", download_config=self.download, block_size=1) as file:
                reader = parquet.ParquetFile(file, metadata=self.footers.get(name), pre_buffer=True)
                self.footers[name] = reader.metadata
                table = reader.read_row_groups(groups, self.builder.config.columns, use_threads=False)
            yield Key(number, 0), self.builder._cast_table(table)
