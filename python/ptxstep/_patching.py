"""Replaces an attribute of another package for a while."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def patched(owner: object, name: str, value: object) -> Iterator[None]:
    """Afterwards the owner's own dictionary is as it was, even if it lacked the name."""
    absent = object()
    original = vars(owner).get(name, absent)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if original is absent:
            delattr(owner, name)
        else:
            setattr(owner, name, original)
