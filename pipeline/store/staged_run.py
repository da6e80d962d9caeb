"""A run that has been read, and is ready to be committed."""

from dataclasses import dataclass

import pyarrow as pa

from pipeline.core.files import File
from pipeline.store.records import Manifest


@dataclass(frozen=True)
class StagedRun:
    manifest: Manifest
    # By the path that each will have in the store.
    files: dict[str, File]
    # What the feed's history is made from, by the names in `schema.TABLES`. One without rows may be left out.
    # `results` has each config's signature too.
    tables: dict[str, pa.Table]
    # The run from which rows were copied. Their signatures are in the history only for as long as it is there.
    copied_from: Manifest | None = None
