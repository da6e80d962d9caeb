-- A made-up year of tt-xla's size, as the rows that a store would hold: 20,000 tests, 200 benchmarks and 450 graphs.
-- Each night 28 faults break tests, a third of the models' PCCs move, 15 graphs change and 80 commits land.
create macro draw(seed, most) as (hash(seed) % most)::integer;
create macro word(seed) as translate(md5(draw(seed, 2000)::varchar)[:7], '0123456789', 'hilmnorstu');
create macro words(seed, many, between_) as array_to_string([word([seed, nth]) for nth in range(many)], between_);
create macro night(day) as timestamp '2025-01-01' + to_days(day::integer);
create macro model_of(n) as 'pytorch_' || words(n % 450, 3, '_');
create macro chip(n) as if(n % 2 = 0, 'n150', 'p150');

create table days as select range as day, night(range) as run_at from range(365);

create table cases as
select
    range as n, chip(n) as target, if(n < 2000, model_of(n // 2), null) as model, n % 13 = 0 as is_expected,
    concat('tests.', words(n // 40, 3, '.'), '::test_', word(n // 20), '[', words(n // 2 + 9000, 4, '-'), ']') as test
from range(20000);

create table faults as
select
    cases.*, if(is_expected, 0, 1 + draw([n, 1], 364)) as day,
    if(is_expected or n % 5 = 0, 999, day + 1 + draw([n, 2], 30)) as fixed_on,
    concat('RuntimeError: TT_FATAL @ /src/', word(n % 300), '.cpp:41: ', words(if(is_expected, n % 300, n), 9, ' ')) as error
from cases
where is_expected or draw([n, 3], 100) < 55;

create table given.steps as
with changes as (
    select n, 0 as day from cases
    union select n, unnest([day, fixed_on]) from faults
    union select n, day from cases, days where model is not null and draw([n, day], 3) = 0
),

states as (
    select
        cases.*, changes.day, if(changes.day >= faults.day and changes.day < fixed_on, 'fail', 'pass') as verdict_after,
        if(cases.model is null or verdict_after = 'fail', null, 0.99 + draw(n, 80) / 1e4 + draw([n, changes.day, 4], 20) / 1e4)
            as pcc_after,
        coalesce(changes.day = faults.day, false) as is_onset
    from changes join cases using (n) left join faults using (n)
    where changes.day < 365
)

select
    night(day) as run_at, if(day > 0, night(day - 1), null) as previous_run_at, test, target, model, is_expected, is_onset,
    verdict_after, pcc_after, lag(verdict_after) over life as verdict_before, lag(pcc_after) over life as pcc_before,
    null::varchar as op, null::varchar as config_id
from states
window life as (partition by n order by day);

create table given.onsets as
select night(day) as run_at, test || ' ' || target as name, error, model, true as has_raised from faults;

create view given.tests as
select run_at, test, target, model, 'pass' as verdict, 0.99 as pcc_threshold, map {'nodeid': replace(test, '.', '/')} as extra
from cases, (from days where day > 350);

create table given.measures as
select
    run_at, model_of(n // 2) || '_8_128' as subject, model_of(n // 2) as model, chip(n) as target, metric, 'higher' as better,
    (20 + draw([n::varchar, metric], 900)) * (1 + draw([n, day, len(metric)], 200) / 1e4) * (1 - 0.1 * ((day + 7 * n) // 120 % 2))
        as value
from range(200) as benchmarks(n), days, unnest(['samples_per_sec', 'tokens_per_second', 'score', 'prefill_rate']) as own(metric);

-- A graph has 150 configs, and shares most with others. Its edit replaces four of them.
create view nodes as
select
    day, run_at, model_of(n) as model, 'blackhole' as target, 'g0' as graph, line, (day + n) // 30 as version,
    if(line between 50 and 53, hash([n, line, version]), draw([n // 3, line], 40000)) as call,
    md5(call::varchar)[:16] as config_id, config_id as variant_id, 'ttnn.' || word(call % 60) as op,
    [1, 32 * (1 + draw(call, 64)), 32 * (1 + draw([call, 1], 128))] as shape
from range(450) as graphs(n), range(1, 151) as lines(line), days;

create table lives as
select config_id, any_value(op) as op, any_value(shape) as shape, min(day) as first_day, max(day) as last_day
from (from nodes where line between 50 and 53 union all from nodes where day in (0, 364))
group by all;

insert into given.steps by name
select night(first_day) as run_at, op, config_id, 'blackhole' as target, 'unknown' as verdict_after from lives
union all by name
select night(last_day + 1) as run_at, op, config_id, 'blackhole' as target, 'unknown' as verdict_before from lives
where last_day < 364;

create table given.configs as
select op, config_id, format('{0}(bf16{1}, bf16{1}; dim=-1, keep_dim=true) -> bf16{1}', op, shape) as signature from lives;

create table given.traces as
select
    run_at, run_at::date as date, op, config_id, variant_id, target, graph, line, [line - 1] as fed_by, [model] as models,
    model || '.mlir' as page, 'mlir' as dialect, 'unknown' as verdict, false as is_const_eval, map {} as attributes,
    [{'shape': shape, 'dtype': 'bf16', 'layout': 'tile', 'memory_space': 'dram', 'is_destination': false}] as inputs,
    inputs as outputs
from nodes where day > 358;

create table given.calls as
select run_at, 'graph' as kind, dialect, models[1] as model, target, graph, op, config_id, variant_id,
    1 + draw(config_id, 24) as calls, 0 as untimed_calls, inputs, outputs, attributes
from given.traces;

create table given.graphs as
select run_at, 'graph' as kind, 'mlir' as dialect, model, target, graph, model || '.mlir' as page, md5(model || version) as digest
from nodes where line = 1;

create view given.pages as select run_at, page, dialect, 'stored' as status from given.graphs;

create table given.part_steps as
select run_at, kind, model as subject, model, target, graph, (run_at > night(0))::integer as size_before, 1 as size, digest
from given.graphs
qualify row_number() over (partition by digest order by run_at) = 1;

create table given.ops as
select run_at, 'ttnn.' || word(n) as op, true as whole, 1000 + draw([n, day], 200) as traces, 600 as configs,
    0 as pass, 0 as mixed, 0 as fail, 0 as fallback, 600 as unknown
from range(60) as ops(n), days;

create table given.commits as
select
    run_at, n as sequence, sha1(concat(day, ' ', n)) as commit, words(day * 100 + n, 7, ' ') as subject,
    'made-up/compiler' as repository, 'https://example.org/made-up/compiler/commit/' || commit as link,
    if(n > 20, sha1(concat(day, ' ', 1)), null) as uplift, false as is_removed
from range(1, 81) as commits(n), days;

create table given.runs as
select
    run_at, sha1(day::varchar) as commit, day::varchar as digest, day::varchar as arrival, 0.99 as pcc_threshold,
    ['verdicts', 'graph'] as contents, 67500 as traces, 0 as configs, 0 as pass, 0 as mixed, 0 as fail, 0 as fallback,
    0 as unknown, 0 as missing_pages, 0 as rejects, 20000 as tests, true as has_measures, false as is_blank,
    failing_tests, expected_failures, tests - failing_tests as passing_tests
from (
    select days.*, count(*) as failing_tests, count(*) filter (is_expected) as expected_failures
    from days join faults on faults.day <= days.day and days.day < fixed_on
    group by all
);
