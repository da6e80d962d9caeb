"""Every column once: its type, unit and meaning.

The Parquet schemas, the empty views and the SQL reference all come from here. Types are written
without pyarrow so that a query does not have to import it.
"""

from dataclasses import dataclass

DEFAULT_PCC_THRESHOLD = 0.99
VERDICTS = ("pass", "mixed", "fail", "fallback", "unknown")


@dataclass(frozen=True)
class ListOf:
    item: "Type"


@dataclass(frozen=True)
class MapOf:
    value: "Type"


@dataclass(frozen=True)
class Column:
    name: str
    type: "Type"
    description: str
    unit: str = ""


Type = str | ListOf | MapOf | tuple[Column, ...]
TEXT, INT, BIGINT, DOUBLE, BOOL, TIME = "varchar", "integer", "bigint", "double", "boolean", "timestamp"

TENSOR = (
    Column("name", TEXT, "The argument's name, where the page gives one (ATen)."),
    Column("shape", ListOf(BIGINT), "Dimensions. A symbolic one is NULL; a scalar has none.", "elements"),
    Column("symbolic_shape", ListOf(TEXT), "Every dimension as text, if any is symbolic; otherwise NULL."),
    Column("dtype", TEXT, "Data type. On TTNN pages `i32` and `ui32` are both `u32`."),
    Column("is_destination", BOOL, "The output, passed as last input. Not part of the config."),
    Column("layout", TEXT, "`tile` or `row_major`; NULL where the page has no layout."),
    Column("mapping_from", TEXT, "The logical dimensions of the affine map, as `d0, d1, d2`."),
    Column("mapping_to", TEXT, "Where they land in memory, as `d0 * 32 + d1, d2`."),
    Column("memory_rows", BIGINT, "Rows in memory.", "tiles, or elements if row major"),
    Column("memory_columns", BIGINT, "Columns in memory.", "tiles, or elements if row major"),
    Column("tile_height", INT, "Height of a tile.", "elements"),
    Column("tile_width", INT, "Width of a tile.", "elements"),
    Column("element_type", TEXT, "Data type in memory, which may differ from `dtype`."),
    Column("memory_space", TEXT, "`dram`, `l1` or `system_memory`."),
    Column("memory_layout", TEXT, "`interleaved`, `height_sharded`, `width_sharded`, `block_sharded`, …; or NULL."),
    Column("grid", ListOf(BIGINT), "Its grid of cores. `memory_rows` and `memory_columns` are those of one core."),
)

ATTRIBUTE = (
    Column("text", TEXT, "The value as published. A value of unknown syntax has only this."),
    Column("int", BIGINT, "An integer."),
    Column("float", DOUBLE, "A float. An infinity is kept; NaN is NULL."),
    Column("bool", BOOL, "True or false."),
    Column("word", TEXT, "A name or a symbolic size: `tile`, `bf16`, `dram`, `torch.int64`, `s0 + 1`."),
    Column("ints", ListOf(BIGINT), "Integers, a shape or a grid. Nested lists are flattened."),
    Column("floats", ListOf(DOUBLE), "Floats, such as the values of a dense constant."),
    Column("words", ListOf(TEXT), "Items of any other list, or the parts of a `memory_config`."),
)

_STORED = (
    Column("feed", TEXT, "The series of runs. Runs are compared only within a feed."),
    Column("run_at", TIME, "When the run was published.", "UTC"),
    Column("date", "date", "The date of `run_at`.", "UTC"),
    Column("load_id", TEXT, "The write that stored it. An append gives the run a new one, and its traces keep theirs."),
    Column("target", TEXT, "What it ran on or was compiled for, such as `n150` or `blackhole`; NULL if nothing says."),
    Column("op", TEXT, "The operation, such as `ttnn.add`."),
    Column("dialect", TEXT, "The kind of page, such as `ttnn`, `aten` or `op_by_op`."),
    Column("config_id", TEXT, "Hash of what is computed: op, real inputs, attributes, outputs."),
    Column("variant_id", TEXT, "Hash of the config with its layouts and memory placement."),
    Column("signature", TEXT, "The config as readable text; `config_id` is its XXH3-64 hash."),
    Column("inputs", ListOf(TENSOR), "Input tensors in order. Devices are left out."),
    Column("outputs", ListOf(TENSOR), "Output tensors in order."),
    Column("attributes", MapOf(ATTRIBUTE), "Attributes and scalar arguments by name."),
    Column("pcc", DOUBLE, "Correlation with the CPU result; NULL if not measured."),
    Column("pcc_text", TEXT, "The PCC cell as published."),
    Column("atol", DOUBLE, "Largest absolute error; NULL if not measured."),
    Column("atol_text", TEXT, "The ATOL cell as published."),
    Column("verdict", TEXT, "`pass`, `fail`, `fallback` or `unknown`; a config can also be `mixed`."),
    Column("error", TEXT, "The error of the trace, or of the graph it was part of."),
    Column("models", ListOf(TEXT), "The models that it came from."),
    Column("model", TEXT, "The model; NULL if nothing names one."),
    Column("stage", INT, "Last compile stage reached, from 0 (not started) to 7 (executed)."),
    Column("kernel_ns", BIGINT, "Time on the device; of a variant in a run, the median of its traces.", "nanoseconds"),
    Column("is_const_eval", BOOL, "In a graph: the call prepares weights once, and is no part of inference."),
    Column("host_fallbacks", INT, "On ATen pages: how often TTNN went back to the host; -1 if no copy was seen."),
    Column("graph", TEXT, "The graph of its model that it is in, such as `g0`; NULL if it is in no graph."),
    Column("fed_by", ListOf(INT), "In a graph: for each of `inputs`, the `line` of the op that made it, or NULL."),
    Column("device", TEXT, "In a profile: the device, told apart from those of other hosts."),
    Column("host_ns", BIGINT, "In a profile: the time of a call that ran on the host.", "nanoseconds"),
    Column("is_repeat", BOOL, "In a profile: the call is outside the one measured iteration, as in a warm-up."),
    Column("is_expected", BOOL, "It fails, and its project has marked it as an expected failure."),
    Column("test", TEXT, "A JUnit case's `classname::name`."),
    Column("is_inaccurate", BOOL, "The test ran to its end, and fails by its result alone."),
    Column("seconds", DOUBLE, "How long the test took.", "seconds"),
    Column("metric", TEXT, "What is measured, such as `kernel_ns`, a model's `model_ns`, `samples_per_sec` or `pcc`."),
    Column("value", DOUBLE, "The number, in `unit`."),
    Column("unit", TEXT, "Such as `ns`, `ms` or `1/s`; NULL if it has none, or none is known."),
    Column("better", TEXT, "`higher` or `lower`; NULL for a metric that has no direction, and is never news."),
    Column("calls", BIGINT, "How often the model makes the call."),
    Column("untimed_calls", BIGINT, "Calls on a device that have no kernel time."),
    Column("devices", INT, "The devices that ran the op."),
    Column("shapes", TEXT, "The shapes of the real inputs."),
    Column("kind", TEXT, "What the page is: `graph` or `profile`."),
    Column("note", TEXT, "What its reader has to say of a page that it has read, such as a time that it set aside."),
    Column("arrival", TEXT, "The same for runs that one command or job stored together."),
    Column("tests", BIGINT, "Tests, each counted once for each of its targets."),
    Column("passing_tests", BIGINT, "Tests that pass."),
    Column("failing_tests", BIGINT, "Tests that fail, whether or not that is expected."),
    Column("expected_failures", BIGINT, "Tests that fail as their project expects."),
    Column("is_blank", BOOL, "It has pages of results or times, and no result or no time."),
    Column("has_measures", BOOL, "It has a measure whose metric has a direction."),
    Column("stamp", TEXT, "Hash of what in its pages shows when it ran."),
    Column("files_digest", TEXT, "Hash of its pages' bytes."),
    Column("name", TEXT, "A subject and its target."),
    Column("name_before", TEXT, "Its `name` in the run before."),
    Column("identity", TEXT, "The first `name` that the subject had."),
    Column("is_onset", BOOL, "It fails, and did not fail in the same way in the run before."),
    Column("lost_with", TEXT, "`shard` or `model`, if all of that is no longer measured, as this subject."),
    Column("size_before", BIGINT, "Its `size` in the run before."),
    Column("size", BIGINT, "How much of a part the run has; 0 if it has none."),
    Column("extra", MapOf(TEXT), "The row's other cells, by their column's name as published."),
    Column("page", TEXT, "The page's path within its source."),
    Column("line", INT, "The line of the page on which the row starts."),
    Column("text", TEXT, "The row as published."),
    Column("reason", TEXT, "Why it was not read, or not in full."),
    Column("commit", TEXT, "The run's commit, if it has one."),
    Column("origin", TEXT, "Where it was fetched from."),
    Column("ingested_at", TIME, "When it was stored.", "UTC"),
    Column("pcc_threshold", DOUBLE, "The least PCC that passes."),
    Column("status", TEXT, "`stored` or `partial`; of a page also `missing`, or `skipped` if it is no trace page."),
    Column("sha256", TEXT, "Hash of the page's bytes, and its name in `raw/`."),
    Column("page_bytes", BIGINT, "Size of the page.", "bytes"),
    Column("twin", TEXT, "Other files that hold the same rows, and were not stored again."),
    Column("digest", TEXT, "Hash of the rows' ids and results, the same in any format."),
    Column("pages", INT, "Pages stored, in whole or in part."),
    Column("missing_pages", INT, "Trace pages that could not be fetched or read."),
    Column("traces", BIGINT, "The number of traces."),
    Column("rejects", BIGINT, "Rows that could not be read."),
    Column("configs", BIGINT, "Distinct configs; among failures, the failing ones."),
    *(Column(verdict, BIGINT, f"Configs whose verdict is `{verdict}`.") for verdict in VERDICTS),
    Column("worst_pcc", DOUBLE, "Lowest PCC of the config's traces that ran on the device."),
    Column("best_pcc", DOUBLE, "Highest PCC of the config's traces that ran on the device."),
    Column("previous_run_at", TIME, "The feed's run before this one.", "UTC"),
    Column("verdict_before", TEXT, "The earlier verdict."),
    Column("verdict_after", TEXT, "The later verdict."),
    Column("pcc_before", DOUBLE, "The earlier worst PCC."),
    Column("pcc_after", DOUBLE, "The later worst PCC."),
    Column("whole", BOOL, "Every page of the op was read in full."),
    Column("is_one_element", BOOL, "Its outputs, or its inputs if it has no outputs, hold one element in all."),
    Column("has_raised", BOOL, "It failed to run, and its page gives no error."),
    Column("contents", ListOf(TEXT), "What the run's pages are: any of `verdicts`, `graph` and `profile`."),
    Column("link", TEXT, "The web page of the job that made the run, if it has one."),
    Column("sequence", INT, "The commit's place among those since the run before, oldest first, from 1."),
    Column("subject", TEXT, "What is followed from run to run: a config, a variant, a test, a model or a benchmark."),
    Column("since_commit", TEXT, "The commit from which the run's commits were read."),
    Column("unread", ListOf(TEXT), "Why some of the commits since the run before are unknown."),
    Column("repository", TEXT, "The commit's repository, as `owner/name`."),
    Column("uplift", TEXT, "The commit that changed the pin by which this one came."),
    Column("commit_before", TEXT, "The commit of `run_at_before`."),
    Column("commit_after", TEXT, "The commit of `run_at`."),
    Column("is_removed", BOOL, "The repository went back, or to another branch, and so lost this commit."),
    Column("paths", ListOf(TEXT), "The paths that the commit changed: 500 at most, and NULL if they are unknown."),
    Column("mark_id", TEXT, "Tells two marks on one target apart."),
    Column("target_kind", TEXT, "`op`, `incident`, `config` or `test`."),
    Column("as_of", TIME, "The feed's latest run when the mark was made.", "UTC"),
    Column("ticket", TEXT, "Where the failure is tracked."),
    Column("until", "date", "The last day whose runs the mark covers; NULL for no end.", "UTC"),
    Column("marked_at", TIME, "When the mark was made.", "UTC"),
    Column("files", ListOf(TEXT), "The files of the store that hold these rows."),
)

# Columns that only the views have. DuckDB gives their types.
_DERIVED = {
    "unchanged": "It has the same rows and results as in the run before.",
    "role": "`input` or `output`.",
    "position": "Its place among the inputs or the outputs, from 1.",
    "rank": "Of a tensor, its number of dimensions. Of a suspect, its place in its run, from 1.",
    "elements": "The product of the shape; NULL if a dimension is symbolic.",
    "logical_bytes": "What the elements need; NULL if their number or type is unknown.",
    "allocated_bytes": "What the layout takes, by the page's own tile or element counts.",
    "wasted_bytes": "`allocated_bytes` less `logical_bytes`.",
    "ratio": "`allocated_bytes` over `logical_bytes`.",
    "first_seen": "The first run that had it.",
    "last_seen": "The last run that had it.",
    "change": "`regressed`, `fixed`, `changed` (any other change of verdict), `new`, `lost` or `page missing`.",
    "run_at_before": "The last run with the earlier verdict or PCC.",
    "still_holds": "The config has not flipped again since.",
    "flips": "Regressions and fixes together; on one of them, the count up to and including it.",
    "first_flip_at": "The run of the first regression or fix.",
    "last_flip_at": "The run of the latest regression or fix.",
    "pcc_drop": "`pcc_before` less `pcc_after`.",
    "measured": "Configs whose verdict is `pass`, `mixed` or `fail`.",
    "measured_before": "`measured` in the run before.",
    "fail_before": "`fail` in the run before.",
    "pass_rate": "`pass` over `measured`; NULL if nothing was measured.",
    "page_missing": "The run has no page of the op that could be read.",
    "page_partial": "Some of the op's rows could not be read.",
    "new": "Configs that the run before did not have.",
    "kept": "Configs that both runs have.",
    "lost": "Configs of the run before that a page read in full no longer has.",
    "incident_id": "A hash of the feed, the run, and what went wrong in it. A rebuild keeps it.",
    "warning": "The warning, as the end of a sentence that starts with the run.",
    "cause": "An error with its numbers and paths masked.",
    "causes": "The causes of its errors. A failure by PCC alone has none.",
    "example": "One of the errors, in full.",
    "ops": "The ops concerned.",
    "config_ids": "The configs concerned.",
    "named_in_error": "The op's name is a word of its error.",
    "is_plumbing": "The op only moves, casts, reshapes or creates a tensor.",
    "symbolic_shapes": "The `symbolic_shape` of each real input.",
    "dtypes": "The `dtype` of each real input.",
    "layouts": "The `layout` of each real input.",
    "memory_spaces": "The `memory_space` of each real input.",
    "passing_traces": "Traces that pass.",
    "failing_traces": "Traces that fail.",
}

COLUMNS = {column.name: column for column in _STORED}
MEANINGS = _DERIVED | {
    column.name: column.description + (f" Unit: {column.unit}." if column.unit else "")
    for column in (*_STORED, *TENSOR)
}


def columns(names: str) -> tuple[Column, ...]:
    return tuple(COLUMNS[name] for name in names.split())


_CALL = "config_id variant_id inputs outputs attributes"
_OUTCOME = "pcc pcc_text atol atol_text verdict error models stage extra dialect"
_BY_VERDICT = " ".join(VERDICTS)
_MEASURES = "kernel_ns is_const_eval host_fallbacks target graph fed_by device host_ns is_repeat is_expected"

PARSED = columns(f"op signature {_CALL} {_OUTCOME} line {_MEASURES}")
# `op` and `date` are in a file's path, not in the file.
TRACE_FILE = columns(f"feed run_at {_CALL} {_OUTCOME} page line load_id {_MEASURES}")

TABLES = {
    "traces": (*columns("op date"), *TRACE_FILE),
    # `page` is the shard that alone gave it a pass or a fail, and otherwise NULL.
    "results": columns("feed run_at op config_id target verdict worst_pcc best_pcc traces is_expected page"),
    # `op` and `config_id` are those of a case that is a trace too.
    "tests": columns(
        "feed run_at test target model verdict is_expected is_inaccurate error pcc pcc_threshold seconds "
        "op config_id page line extra"
    ),
    # The variants that each model calls on each target, in its graphs or in one iteration of its profile.
    "calls": columns(
        "feed run_at kind dialect model target graph op config_id variant_id shapes is_const_eval "
        "calls untimed_calls kernel_ns host_ns devices inputs outputs attributes"
    ),
    # A model's graphs and profiles. A graph's `digest` stays the same for as long as its ops and its dataflow do.
    "graphs": columns("feed run_at kind dialect model target graph page traces digest"),
    "failures": columns("feed run_at op config_id target error model is_one_element has_raised"),
    # `op`, `config_id` and `calls` are those of a variant's time. `extra` has a benchmark's other names.
    "measures": columns("feed run_at subject model target metric value unit better op config_id calls extra"),
    "commits": columns(
        "feed run_at sequence commit subject repository link uplift commit_before commit_after is_removed paths note"
    ),
    "marks": columns("feed mark_id target target_kind reason ticket until marked_at as_of"),
    "rejects": columns("feed run_at page line text reason"),
    "runs": columns(
        "feed run_at load_id commit origin ingested_at pcc_threshold digest "
        f"pages missing_pages traces rejects configs {_BY_VERDICT} files contents link arrival "
        "tests passing_tests failing_tests expected_failures "
        "is_blank has_measures stamp files_digest since_commit unread"
    ),
    "pages": columns(
        "feed run_at page op dialect status reason note traces rejects origin sha256 page_bytes twin digest"
    ),
    "ops": columns(f"feed run_at op whole traces configs {_BY_VERDICT} files"),
    "configs": columns("feed op config_id signature"),
    # These four are a run's differences from the run before. `store/steps.py` describes them.
    "steps": columns(
        "feed run_at previous_run_at op config_id test target model verdict_before verdict_after pcc_before pcc_after "
        "pcc_threshold is_expected is_onset lost_with"
    ),
    "onsets": columns("feed run_at name error model is_one_element has_raised"),
    "part_steps": columns("feed run_at kind subject target model graph size_before size digest"),
    "renames": columns("feed run_at name name_before identity"),
}


def sql_type(kind: Type) -> str:
    if isinstance(kind, str):
        return kind
    if isinstance(kind, ListOf):
        return f"{sql_type(kind.item)}[]"
    if isinstance(kind, MapOf):
        return f"map(varchar, {sql_type(kind.value)})"
    return "struct(" + ", ".join(f'"{field.name}" {sql_type(field.type)}' for field in kind) + ")"
