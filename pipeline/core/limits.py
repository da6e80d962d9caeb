"""Bounds on input, far above real use, so that a runaway file is refused quickly."""

MIB = 1 << 20

PAGE_BYTES = 512 * MIB
LINE_CHARS = 4 * MIB
# A dense constant is printed on the line of its op.
MLIR_LINE_CHARS = 64 * MIB
XML_TAG_CHARS = 16 * MIB
JSON_VALUE_CHARS = 64 * MIB
NESTING = 32
COLUMNS = 256
# Each tensor of the widest op takes seven columns.
PROFILE_COLUMNS = 8192
REJECTS_PER_PAGE = 100_000
TESTS_PER_PAGE = 1_000_000
MEASUREMENTS_PER_REPORT = 100_000
OPS_PER_PAGE = 400
# A test report names an op for each test function.
OPS_PER_SHARD = 2_000
OP_NAME_BYTES = 80
ARCHIVE_BYTES = 4096 * MIB
FILES_PER_SOURCE = 20_000
PAGES_PER_SITE = 5_000


def mib(size: int) -> str:
    return f"{size // MIB:,} MiB"
