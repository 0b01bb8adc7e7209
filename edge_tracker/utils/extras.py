"""Reports a missing optional dependency with an installation hint."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from edge_tracker.errors import MissingExtraError

WORKSTATION_PYTHON = "3.14"
# The oldest Python that can parse the workstation modules. GPU training images provide it.
_MIN_EXPORT_PYTHON = (3, 12)


@contextmanager
def require_extra(extra: str, feature: str, hint_suffix: str = "") -> Iterator[None]:
    """Wrap imports that require `extra`, and raise `MissingExtraError` if they fail.

    Args:
        extra: The name of the extra in pyproject.toml.
        feature: The feature that requires it, which begins the error message.
        hint_suffix: A clause that is appended to the installation hint.
    """
    if extra == "export" and sys.version_info < _MIN_EXPORT_PYTHON:
        raise MissingExtraError(
            f"{feature} needs Python {WORKSTATION_PYTHON}, and this is {sys.version.split()[0]}. "
            f"Install the 'export' extra on that Python{hint_suffix}."
        )
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"{feature} needs the '{extra}' extra ({error}). "
            f"Run `pip install '.[{extra}]'` in the edge-tracker checkout{hint_suffix}."
        ) from error
