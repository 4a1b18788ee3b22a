"""Following a belief to its source and taking it back, as functions that take a store. None needs a model."""

from ..model.read_records import Reading
from .knowledge import Known, Sighting, forget_reads, knew, reads
from .provenance import Exposure, Step, Trace, trace
from .reversal import Conflict, Reversal, revert
from .statistics import Breakdown, Counts, Stats, stats

__all__ = [
    "Breakdown",
    "Conflict",
    "Counts",
    "Exposure",
    "Known",
    "Reading",
    "Reversal",
    "Sighting",
    "Stats",
    "Step",
    "Trace",
    "forget_reads",
    "knew",
    "reads",
    "revert",
    "stats",
    "trace",
]
