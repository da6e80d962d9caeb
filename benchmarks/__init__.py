"""optrace beside the alternatives, on the same input in one run. Start it with `make bench`."""

import tarfile

# Debian 12's Python takes no `filter`, and newer ones warn without it.
tarfile.TarFile.extraction_filter = staticmethod(getattr(tarfile, "data_filter", lambda member, _: member))
