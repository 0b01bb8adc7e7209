"""Caches the results of `build` and `verify` on this machine, which `auto` selects by."""

from __future__ import annotations

import hashlib
import json
import statistics
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from edge_tracker.backends.base import Backend
from edge_tracker.backends.reference_check import load_inputs
from edge_tracker.bundle.reference import load_reference_samples
from edge_tracker.bundle.storage import Bundle
from edge_tracker.utils import system_info
from edge_tracker.utils.config_parsing import parse_config
from edge_tracker.utils.files import get_cache_directory, write_file_atomically

# The GPU raises its clock frequency only under sustained load.
WARM_UP_SECONDS = 0.15
TIMING_SECONDS = 0.25
MIN_TIMED_RUNS = 3


@dataclass(frozen=True)
class ValidationRecord:
    """`seconds` is the median latency of one search."""

    backend: str
    precision: str
    seconds: float
    passed: bool


def _get_record_directory(bundle: Bundle) -> Path:
    identity = json.dumps([bundle.manifest.files, system_info.get_device_name()], sort_keys=True)
    return (
        get_cache_directory() / "measurements" / hashlib.sha256(identity.encode()).hexdigest()[:16]
    )


def load_validation_records(bundle: Bundle) -> list[ValidationRecord]:
    """Return the bundle's records for this machine, fastest first."""
    records = []
    for path in _get_record_directory(bundle).glob("[!.]*.json"):
        with suppress(OSError, ValueError):  # without a record, the manifest's default applies
            records.append(parse_config(ValidationRecord, json.loads(path.read_bytes())))
    return sorted(records, key=lambda record: record.seconds)


def save_validation_record(
    bundle: Bundle, backend: str, precision: str, seconds: float, passed: bool | None
) -> None:
    """Store a record. With `passed` None, it passes unless the previous record failed."""
    if passed is None:
        variant = backend, precision
        passed = all(
            record.passed
            for record in load_validation_records(bundle)
            if (record.backend, record.precision) == variant
        )
    content = json.dumps(asdict(ValidationRecord(backend, precision, seconds, passed)))
    write_file_atomically(_get_record_directory(bundle) / f"{backend}-{precision}.json", content)


def measure_search_seconds(backend: Backend, bundle: Bundle) -> float:
    """Return the median latency of one search, in seconds, after a warm-up."""
    sample = load_reference_samples(bundle)[0]
    load_inputs(backend.template_inputs, sample.template)
    load_inputs(backend.search_inputs, sample.search)
    template = backend.encode()
    for duration in (WARM_UP_SECONDS, TIMING_SECONDS):
        latencies: list[float] = []
        while sum(latencies) < duration or len(latencies) < MIN_TIMED_RUNS:
            start = time.perf_counter()
            backend.search(template)
            latencies.append(time.perf_counter() - start)
    return statistics.median(latencies)
