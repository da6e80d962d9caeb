-- One row per config of a feed. A signature is stored again in each quarter in which its config returns.
create or replace view stored.signatures as
select feed, config_id, any_value(signature) as signature
from stored.configs
group by all;
