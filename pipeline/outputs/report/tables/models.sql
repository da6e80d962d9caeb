-- One row per name and target of a model, with the name that its tests, benchmarks and graphs have in common.
select distinct feed, joined, model, target, arch from stored.models order by all
