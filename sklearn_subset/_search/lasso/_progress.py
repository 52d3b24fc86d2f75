"""Showing that a path is being solved."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

Progress = Callable[[int], object]  # is told how many more fits are done


def unseen(n_fits: int) -> None:
    """Show no progress."""


@contextmanager
def progress_bar(verbose: int) -> Iterator[Progress]:
    if not verbose:
        yield unseen
        return
    with tqdm(desc="Lasso search", unit=" fits", miniters=0) as bar:
        yield bar.update
