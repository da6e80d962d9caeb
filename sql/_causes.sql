-- An error without what differs between two occurrences of one fault. Digits within a word, as in L1, stay.
-- So does the base name of a source file: many assertions say only "Error", and differ only in where they are.
-- The stack that tt-metal appends goes, since one fault can be reached by many paths.
-- An `incident_id` is a hash of this text, so a change here gives stored incidents new ids and orphans their marks.
create or replace macro stored.masked(error) as
error
    .regexp_replace('(?s)(\S)\s+backtrace:.*', '\1')
    .regexp_replace('(failed on setup with ")?worker ''gw\d+'' crashed while running .*', 'its worker crashed')
    .regexp_replace(
        '(?:[A-Za-z]:|[\w.~-]*)(?:[/\\]+[\w.+@-]+)*[/\\]+([\w+-]+\.(?:[ch](?:c|h|pp|xx)?|[it]pp|in[cl]|py))\b', '\1', 'g'
    )
    .regexp_replace('(?:[A-Za-z]:|[\w.~-]*)(?:[/\\][\w.+@-]+){2,}', '<path>', 'g')
    .regexp_replace('\b0x[0-9a-fA-F]+\b|\b[0-9a-f]{8}(-?[0-9a-f]{4,})+\b', '<n>', 'g')
    .regexp_replace('-?\b\d+(\.\d+)?([eE][-+]?\d+)?(x\d+)*', '<n>', 'g')
    .regexp_replace('<n>(, ?<n>)+', '<n>', 'g')
    .regexp_replace('\s+', ' ', 'g')
    .trim();

-- An op's own name in lower case: `add` of `aten.add.Tensor`, of `ttnn.add`, and of tt-forge's `Add`.
create or replace macro stored.short_name(op) as lower(regexp_extract(op, '^(?:[^.]*\.)?([^.]*)', 1));

-- Whether an error has the op's name as whole words: `max_pool2d` is in `max_pool2d_op.cpp`, `add` is not in `padding`.
create or replace macro stored.names_op(error, op) as
contains(
    '_' || regexp_replace(lower(error), '[^a-z0-9]+', '_', 'g') || '_',
    '_' || nullif(trim(stored.short_name(op), '_'), '') || '_'
);

-- Whether an op only moves, casts, rearranges or creates a tensor. It is in most graphs, and is seldom their fault.
create or replace macro stored.is_plumbing(op) as
stored.short_name(op) in (
    'to_layout', 'to_device', 'from_device', 'get_device', 'to_memory_config', 'to_dtype', 'typecast',
    'deallocate', 'empty', 'full', 'zeros', 'ones', 'constant', 'reshape', 'view', '_unsafe_view',
    'squeeze', 'unsqueeze', 'clone', 'detach', '_to_copy', 'convert', 'broadcast_in_dim',
    'transpose', 't', 'permute', 'slice', 'slice_static', 'cast', 'broadcast'
);

-- Whether an error says only that the run stopped, and nothing of where.
create or replace macro stored.says_nothing(cause) as
regexp_matches(cause, '(?i)time(d)? ?out|crash|segmentation|segfault|signal|sig(segv|abrt|kill)|fatal( python)? error|'
    || 'aborted|killed|core dumped|^failed on (setup|teardown)')
and not regexp_matches(cause, '\.(cpp|cc|hpp|h):');

-- One row per config, error and model of a run's failing traces, with the error's cause.
create or replace view stored.causes as
select feed, run_at, op, config_id, target, model, error, stored.masked(error) as cause
from stored.failures;
