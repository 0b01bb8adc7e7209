"""The camera's intrinsics, through zoom and changes of resolution."""

from __future__ import annotations

from edge_tracker.errors import InputError
from edge_tracker.geometry.camera import Intrinsics
from edge_tracker.tracker import Tracker

DEFAULT_FIELD_OF_VIEW = 70.0


def check_field_of_view(degrees: float) -> None:
    if not 0 < degrees < 180:
        raise InputError(f"field_of_view must be in (0, 180) degrees, got {degrees}.")


class Lens:
    """Uses the tracker's intrinsics if it has any, and otherwise `field_of_view`."""

    def __init__(self, tracker: Tracker, field_of_view: float | None) -> None:
        if field_of_view is not None:
            check_field_of_view(field_of_view)
        self._tracker, self._field_of_view = tracker, field_of_view
        self._is_zoom_pending = False
        self._size: tuple[int, int] | None = None
        self._last_intrinsics: Intrinsics | None = None
        self.fitted_field_of_view = 0.0  # degrees, of the last `fit_intrinsics`

    @property
    def is_assumed(self) -> bool:
        return self._field_of_view is None and self._tracker.intrinsics is None

    def set_field_of_view(self, degrees: float) -> None:
        check_field_of_view(degrees)
        self._field_of_view, self._is_zoom_pending = degrees, True

    def fit_intrinsics(self, size: tuple[int, int]) -> Intrinsics:
        """Return the intrinsics for a frame of `size`, and keep the tracker's in step."""
        nominal = Intrinsics.from_field_of_view(*size, self._field_of_view or DEFAULT_FIELD_OF_VIEW)
        intrinsics = self._tracker.intrinsics
        if intrinsics:
            # Intrinsics that the caller has just replaced already describe the new size.
            if self._size and size != self._size and intrinsics == self._last_intrinsics:
                intrinsics = intrinsics.resize(self._size, size)
            if self._is_zoom_pending:
                intrinsics = intrinsics._replace(
                    fx=nominal.fx, fy=nominal.fx * intrinsics.fy / intrinsics.fx
                )
            if size != self._size or self._is_zoom_pending:
                self._tracker.intrinsics = intrinsics
        self._size, self._last_intrinsics, self._is_zoom_pending = size, intrinsics, False
        intrinsics = intrinsics or nominal
        self.fitted_field_of_view = intrinsics.compute_field_of_view(size[0])
        return intrinsics
