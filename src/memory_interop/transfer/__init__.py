"""Moving memories in and out, as functions that take a store."""

from .backups import RestoreReport, backup_store, restore_store
from .compaction import CompactionReport, compact_store
from .exports import export_log, export_user
from .formats.notebook import export_markdown
from .formats.table import export_csv
from .imports import import_file, import_mem0
from .item_writer import ImportReport
from .publication import PublishReport, import_events, publish_events
from .recovery import RecoveryReport, recover_store
from .store_copy import CopyReport, copy_store
from .verification import VerifyReport, verify_store

__all__ = [
    "CompactionReport",
    "CopyReport",
    "ImportReport",
    "PublishReport",
    "RecoveryReport",
    "RestoreReport",
    "VerifyReport",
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
