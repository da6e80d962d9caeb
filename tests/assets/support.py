"""What the tests of Dagster's definitions share. Their feed is called `night`."""

from datetime import timedelta

import dagster as dg

from pipeline.core.times import now
from tests.loopback import reply

DATED = '[feeds.night]\nsource = "pages/{date}"'
HOOKED = '\nwebhook_env = "NIGHT_HOOK"'
HOOK = "/hook/made-up-secret"
RETRIES = dg.RetryPolicy(max_retries=2)


def day(back):
    return now().date() - timedelta(back)


def unavailable(request):
    """With a wait that is too long for the request to be repeated at once."""
    reply(request, 503, Retry_After=3600)


def only(*stages):
    """The options of a run of these assets alone."""
    return {"asset_selection": [dg.AssetKey(["night", stage]) for stage in stages]}


def failed_checks(result):
    return {check.check_name for check in result.get_asset_check_evaluations() if not check.passed}


def failure(result):
    return str(result.get_step_failure_events()[0].step_failure_data.error)


def tell_failure_sensor(definitions, instance, result):
    run = instance.get_run_by_id(result.run_id)
    context = dg.build_run_status_sensor_context("failed_jobs", result.get_run_failure_event(), instance, run)
    definitions.resolve_sensor_def("failed_jobs")(context.for_run_failure())
