"""Moving memories in and out, as functions that take a store."""

from .backups import backup_store, restore_store
from .compaction import compact_store
from .exports import export_log, export_user
from .formats.notebook import export_markdown
from .formats.table import export_csv
from .imports import import_file, import_mem0
from .publication import import_events, publish_events
from .recovery import recover_store
from .store_copy import copy_store
from .verification import verify_store

__all__ = [
    "backup_store",
    "compact_store",
    "copy_store",
    "export_csv",
    "export_log",
    "export_markdown",
    "export_user",
    "import_events",
    "import_file",
    "import_mem0",
    "publish_events",
    "recover_store",
    "restore_store",
    "verify_store",
]
