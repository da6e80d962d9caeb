-- Whether a verdict takes part in regressions and fixes. Any other verdict, and absence, is stepped over.
create or replace macro stored.is_pass_or_fail(verdict) as coalesce(verdict in ('pass', 'fail'), false);

-- Whether a verdict says anything of the device.
create or replace macro stored.is_measured(verdict) as coalesce(verdict in ('pass', 'mixed', 'fail'), false);

-- Whether the error, 1 − PCC, at least tripled and grew by at least 0.001.
create or replace macro stored.is_less_accurate(earlier, later) as
-- Rounded, because in binary 1 - 0.997 is not quite three times 1 - 0.999.
round((1 - later) - 3 * (1 - earlier), 12) >= 0 and round(earlier - later, 12) >= 0.001;

-- `regressed`, `fixed` or NULL, given a subject's latest earlier pass or fail and its verdict now.
create or replace macro stored.flip(earlier, later) as
case
    when earlier = 'pass' and later = 'fail' then 'regressed'
    when earlier = 'fail' and later = 'pass' then 'fixed'
end;

-- What became of a subject between two runs, or NULL. `decided` is its latest pass or fail up to the earlier one.
create or replace macro stored.change(decided, earlier, later, is_less_accurate) as
coalesce(stored.flip(decided, later), case
    when later is null then 'lost'
    -- What failed when it was last measured is not failing anew, unless it was on the host since.
    when later = 'fail' and (earlier = 'fallback' or (decided is null and not stored.is_measured(earlier)))
        then 'newly failing'
    when stored.is_measured(earlier) and later = 'fallback' then 'fell back'
    when stored.is_measured(earlier) and later = 'unknown' then 'no longer measured'
    when is_less_accurate then 'less accurate'
end);

-- The same in the coarser words of `diff_runs`.
create or replace macro stored.difference(decided, earlier, later, was_looked_for) as
coalesce(stored.flip(decided, later), case
    when later is null then if(was_looked_for, 'lost', 'page missing')
    when earlier is null then 'new'
    else if(earlier <> later, 'changed', 'same')
end);

-- A subject and its target in one text, as `store/steps.py` writes it.
create or replace macro stored.name_of(subject, target) as concat(subject, ' ' || target);

-- One row per name that stands for another, the `identity`, in the runs from `since` and before `until`.
create or replace view stored.identities as
select
    feed as its_feed, name as its_name, identity, run_at as since,
    lead(run_at, 1, 'infinity') over (partition by feed, name order by run_at) as until
from stored.renames;

-- The steps, each with the `identity` that its subject keeps when it is renamed.
create or replace view stored.named_steps as
select *, config_id as subject, stored.name_of(config_id, target) as name, name as identity
from stored.steps
where test is null
union all
select step.*, coalesce(identity, step.name)
from (select *, test as subject, stored.name_of(test, target) as name from stored.steps where test is not null) as step
left join stored.identities on its_feed = feed and its_name = name and run_at >= since and run_at < until;

-- A step's part in the number of runs with one of some verdicts: a stretch adds its end, and takes away its start.
create or replace macro stored.runs_ended(verdicts, earlier, later, run_number) as
run_number * (coalesce(earlier in verdicts, false)::int - coalesce(later in verdicts, false)::int);

-- One row per step, beside the last earlier run that had a verdict, a pass or fail, a decision and a PCC for it.
-- Between two steps nothing changes, so that run is always the earlier side of some step, and no result need be read.
-- A span is a stretch of runs with one verdict and one error. Sorting is the cost, so there is one window for it all.
create or replace macro stored.transitions(only_if_it_ever_fails) as table
with sides as (
    select
        step.*, run_number, last_run_number, verdict_before is distinct from verdict_after or is_onset as starts_span,
        {'run_at': step.previous_run_at, 'verdict': verdict_before, 'pcc': pcc_before} as side
    from stored.named_steps as step
    join stored.numbered_runs using (feed, run_at)
    where not only_if_it_ever_fails or identity in (select identity from stored.named_steps where is_onset)
)

select
    * exclude (side, op, config_id, target, model),
    -- A test that crashed has lost these with its properties.
    last(columns(['op', 'config_id', 'target', 'model']) ignore nulls) over life,
    test is not null and config_id is not null as is_trace,
    last(if(verdict_before is not null, side, null) ignore nulls) over life as seen,
    last(if(stored.is_pass_or_fail(verdict_before), side, null) ignore nulls) over life as decided,
    last(if(verdict_before in ('pass', 'fail', 'fallback'), side, null) ignore nulls) over life as settled,
    last(if(pcc_before is not null, side, null) ignore nulls) over life as measured,
    last(if(verdict_after = 'fail', coalesce(is_expected, false), null) ignore nulls) over life as was_expected,
    last(if(verdict_before = 'mixed', true, null) ignore nulls) over life is not null as was_mixed,
    stored.flip(struct_extract(decided, 'verdict'), verdict_after) as flip,
    (sum(stored.runs_ended(['pass', 'fallback'], verdict_before, verdict_after, run_number)) over life)::bigint
        + if(verdict_after in ('pass', 'fallback'), run_number, 0) as non_fails_before,
    (sum(stored.runs_ended(['pass', 'fail'], verdict_before, verdict_after, run_number)) over life)::bigint
        + if(verdict_after in ('pass', 'fail'), run_number, 0) as decided_before,
    -- The run after its span's last one. NULL while the span lasts.
    lead(if(starts_span, run_at, null) ignore nulls) over life as ended_at,
    coalesce(lead(if(starts_span, run_number, null) ignore nulls) over life, last_run_number + 1) - run_number as length
from sides
window life as (partition by feed, identity order by run_at rows unbounded preceding);

-- One row per span of a subject that ever fails. Most never do, and leaving them out saves most of the work.
create or replace view stored.spans as
select * exclude (seen, measured) from stored.transitions(true) where starts_span;

-- One row per regression or fix, with what a reader needs to act on it.
-- `is_flaky` says that it is the third within the subject's last ten passes and fails, and `was_flaky` that
-- there were three just before it.
create or replace view stored.flips as
select
    flip.feed, flip.run_at, flip.run_at::date as date, op, config_id, test, target, identity, is_trace, flip,
    decided.run_at as run_at_before, before.commit as commit_before, after.commit as commit_after,
    decided.pcc as pcc_before, pcc_after,
    lead(flip.run_at) over life is null as still_holds,
    row_number() over life as flips,
    -- Both sides of a flip must be among the ten.
    coalesce(decided_before < lag(decided_before, 2) over life + 9, false) as is_flaky,
    coalesce(decided_before <= lag(decided_before, 3) over life + 9, false) as was_flaky
from stored.spans as flip
join stored.runs as after using (feed, run_at)
join stored.runs as before on (before.feed, before.run_at) = (flip.feed, decided.run_at)
where flip is not null
window life as (partition by flip.feed, identity order by flip.run_at);

-- The flips of configs, with the columns of `regressions` and `fixes`.
create or replace view stored.config_flips as
select
    feed, run_at, date, op, config_id, signature, run_at_before, commit_before, commit_after, pcc_before, pcc_after,
    still_holds, flips, target, flip
from stored.flips
left join stored.signatures using (feed, config_id)
where test is null;

-- One row per subject of either of two runs. One that neither passes nor fails in the base run is judged by its
-- latest earlier pass or fail. `listed_as` is its `stored.change`, and `onset` the step at which it last began to fail so.
create or replace macro stored.compared(of_feed, base_at, head_at) as table
with chosen as materialized (
    select stored.run_named(of_feed, base_at) as base_run_at, stored.run_named(of_feed, head_at) as head_run_at
),

-- The same as `stored.transitions` would give, without its sorting.
ends as (
    select
        feed, identity, base_run_at, head_run_at,
        arg_max(columns(['op', 'config_id', 'test', 'target', 'model']), run_at),
        arg_max_null(verdict_after, run_at) filter (run_at <= base_run_at) as verdict_in_base,
        arg_max_null(pcc_after, run_at) filter (run_at <= base_run_at) as pcc_in_base,
        arg_max({'run_at': previous_run_at, 'verdict': verdict_before, 'pcc': pcc_before}, run_at)
            filter (run_at <= base_run_at and stored.is_pass_or_fail(verdict_before)) as earlier,
        arg_max_null(verdict_after, run_at) filter (run_at <= head_run_at) as verdict_in_head,
        arg_max_null(pcc_after, run_at) filter (run_at <= head_run_at) as pcc_in_head,
        arg_max({'run_at': run_at, 'name': name, 'is_expected': is_expected}, run_at) filter (is_onset) as onset
    from stored.named_steps, chosen
    where feed = of_feed and run_at <= greatest(base_run_at, head_run_at)
    group by feed, identity, base_run_at, head_run_at
    having coalesce(verdict_in_base, verdict_in_head) is not null
),

-- A step holds a PCC only to four decimals.
exact as materialized (
    select run_at, stored.name_of(config_id, target) as identity, worst_pcc
    from stored.results
    where feed = of_feed and run_at in (select unnest([base_run_at, head_run_at]) from chosen)
),

paired as (
    select
        ends.*, verdict_in_head as verdict_after, coalesce(head.worst_pcc, pcc_in_head) as pcc_after,
        coalesce(base.worst_pcc, pcc_in_base) as base_pcc,
        if(stored.is_pass_or_fail(verdict_in_base), verdict_in_base, earlier.verdict) as decided,
        if(
            stored.is_pass_or_fail(verdict_after) and not stored.is_pass_or_fail(verdict_in_base) and earlier is not null,
            earlier, {'run_at': if(verdict_in_base is null, null, base_run_at), 'verdict': verdict_in_base, 'pcc': base_pcc}
        ) as before,
        test is not null or op in (
            select op from stored.ops_read_in_full where feed = of_feed and run_at = (select head_run_at from chosen)
        ) as was_looked_for
    from ends
    left join exact as base on (base.run_at, base.identity) = (base_run_at, ends.identity)
    left join exact as head on (head.run_at, head.identity) = (head_run_at, ends.identity)
)

select
    stored.difference(decided, verdict_in_base, verdict_after, was_looked_for) as change,
    feed, op, config_id, before.verdict as verdict_before, verdict_after, before.pcc as pcc_before, pcc_after,
    before.run_at as run_at_before, target, test, model, identity, verdict_in_base, base_pcc, onset,
    if(change = 'page missing', null, stored.change(
        decided, verdict_in_base, verdict_after, stored.is_less_accurate(base_pcc, pcc_after)
    )) as listed_as
from paired
union all by name
select base_run_at::varchar as change from chosen where base_run_at is null or head_run_at is null;
