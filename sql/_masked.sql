-- An error without what differs between two occurrences of one fault. Digits within a word, as in L1, stay.
create or replace macro stored.masked(error) as
error
    .regexp_replace('(?:[A-Za-z]:|[\w.~-]*)(?:[/\\][\w.+@-]+){2,}', '<path>', 'g')
    .regexp_replace('\b0x[0-9a-fA-F]+\b|\b[0-9a-f]{8}(-?[0-9a-f]{4,})+\b', '<n>', 'g')
    .regexp_replace('-?\b\d+(\.\d+)?([eE][-+]?\d+)?(x\d+)*', '<n>', 'g')
    .regexp_replace('<n>(, ?<n>)+', '<n>', 'g')
    .regexp_replace('\s+', ' ', 'g')
    .trim();
