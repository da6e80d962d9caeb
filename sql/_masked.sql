-- An error without what differs between two occurrences of one fault. Digits within a word, as in L1, stay.
-- So does the base name of a source file: many assertions say only "Error", and differ only in where they are.
-- The stack that tt-metal appends goes, since one fault can be reached by many paths.
-- An `incident_id` is a hash of this text, so a change here gives stored incidents new ids and orphans their marks.
create or replace macro stored.masked(error) as
error
    .regexp_replace('(?s)(\S)\s+backtrace:.*', '\1')
    .regexp_replace(
        '(?:[A-Za-z]:|[\w.~-]*)(?:[/\\]+[\w.+@-]+)*[/\\]+([\w+-]+\.(?:[ch](?:c|h|pp|xx)?|[it]pp|in[cl]|py))\b', '\1', 'g'
    )
    .regexp_replace('(?:[A-Za-z]:|[\w.~-]*)(?:[/\\][\w.+@-]+){2,}', '<path>', 'g')
    .regexp_replace('\b0x[0-9a-fA-F]+\b|\b[0-9a-f]{8}(-?[0-9a-f]{4,})+\b', '<n>', 'g')
    .regexp_replace('-?\b\d+(\.\d+)?([eE][-+]?\d+)?(x\d+)*', '<n>', 'g')
    .regexp_replace('<n>(, ?<n>)+', '<n>', 'g')
    .regexp_replace('\s+', ' ', 'g')
    .trim();
