from tests.made_up import call, pages_of, write
from tests.store.test_upgrade import unpack
from tests.support import files_of


def test_sensors_only_read_an_old_store_and_the_job_upgrades_it(declare, tick, instance, store, sql):
    unpack()
    before = files_of(store)
    write("pages/2025-01-05", pages_of([call(1)]))
    definitions = declare('[feeds.ttnn]\nsource = "pages/{date}"')
    checks = {one.check_name: one.passed for one in tick(definitions, "ttnn_health").asset_events}
    assert checks["freshness"] is False
    tick(definitions, "ttnn_catch_up")
    assert files_of(store) == before
    job = definitions.resolve_job_def("ttnn_job")
    assert job.execute_in_process(instance=instance, partition_key="2025-01-05").success
    assert sql("select day(date) from runs where feed = 'ttnn' order by all") == [(1,), (2,), (4,), (5,)]
