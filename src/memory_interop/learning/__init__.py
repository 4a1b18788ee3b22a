"""What keeps a memory useful for months, as functions that take a store."""

from ..transfer.documents import DocumentReport, add_document, remove_document
from .distillation import Distilled, distill
from .distiller import Distiller
from .models import MalformedOutput, OpenAICompatible
from .outcomes import Causes, record_outcome, what_if, why
from .retention import Forgotten, Retention, Sweeper, apply_retention
from .strategies import Learned, Lesson, Lessons, learn, lessons, record_use

__all__ = [
    "Causes",
    "Distilled",
    "Distiller",
    "DocumentReport",
    "Forgotten",
    "Learned",
    "Lesson",
    "Lessons",
    "MalformedOutput",
    "OpenAICompatible",
    "Retention",
    "Sweeper",
    "add_document",
    "apply_retention",
    "distill",
    "learn",
    "lessons",
    "record_outcome",
    "record_use",
    "remove_document",
    "what_if",
    "why",
]
