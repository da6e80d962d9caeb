import base64
import hashlib
import math
import random
import signal
from collections import Counter
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler

import pytest
from botocore.client import BaseClient

from pipeline.core.errors import StoreError
from pipeline.store import open_storage
from pipeline.store import s3 as bucket
from pipeline.store.transaction import transaction
from scripts import servers
from tests.loopback import serving
from tests.made_up import call, pages_of, write
from tests.store import victim
from tests.support import STORED, answers

NIGHTS = {"2025-01-01": [call(1), call(1, op="a/b c")], "2025-01-02": [call(1, 0.5)]}


def test_every_command_answers_as_for_a_folder(s3, ingest, optrace, repository, sql):
    repository.commit("2025-01-03T00:00:00Z", pages_of([call(1)]))
    for store in (s3, "local"):
        for day, traces in NIGHTS.items():
            ingest(day, traces, "--store", store)
        optrace("backfill", repository.folder, "--store", store)
    optrace("rebuild")
    assert answers(s3, STORED) == answers("local", STORED)
    ((config,),) = sql("select config_id from regressions")
    for command in (
        ["diff"],
        ["show", config],
        ["export", "sweep", "--op", "ttnn.add"],
        ["verify"],
        ["report", "--out", "r.html"],
    ):
        assert optrace(*command).out == optrace(*command, "--store", "local").out
    assert f"{s3}/traces/" in optrace("views").out


def test_damage_is_found_and_rebuilt(s3, ingest, optrace):
    ingest("2025-01-01", [call(1)])
    before, storage = answers(s3, STORED), open_storage(s3)
    storage.delete(storage.list("history/"))
    assert "optrace verify" in optrace("sql", "from runs", status=2).err
    optrace("verify", status=1)
    optrace("rebuild")
    assert answers(s3, STORED) == before


def test_a_killed_writer_leaves_a_whole_run_and_a_lease_that_lapses(s3, ingest, optrace, monkeypatch):
    monkeypatch.setattr(bucket, "LEASE_SECONDS", 1)
    replace = ["ingest", write("new", pages_of([call(2), call(3)])), "--date", "2025-01-01"]
    ingest("2025-01-01", [call(1)])
    # Once the raw page is stored and a run has been superseded, every attempt takes the same steps.
    victim.command(*replace)
    ingest("2025-01-01", [call(1)])
    old, steps = answers(s3, ["runs", "traces"]), victim.command(*replace).steps
    new, seen = answers(s3, ["runs", "traces"]), []
    commit = max(number for number, step in enumerate(steps, 1) if step.endswith("catalog.json"))
    for step in [*random.Random(1).sample(range(2, commit - 1), 1), commit - 1, commit, commit + 1]:
        ingest("2025-01-01", [call(1)])
        if seen:  # It has waited for one lease to lapse, which is enough.
            monkeypatch.setattr(bucket, "_age_seconds", lambda _: math.inf)
        assert len(open_storage(s3).list("traces/")) == 1
        assert victim.command(*replace, harm="kill", at_step=step).status == -signal.SIGKILL
        seen.append(answers(s3, ["runs", "traces"]))
        optrace("verify")
    assert seen == [old] * 3 + [new]


def test_a_writer_that_stalls_past_its_lease_cannot_commit(s3, ingest, optrace, sql):
    ingest("2025-01-01", [call(1)])
    storage = open_storage(s3)

    class Stalling(dict):
        def __getitem__(self, path):
            storage.delete([".lock"])
            ingest("2025-01-02", [call(1)])
            return super().__getitem__(path)

    with transaction(storage, "a test") as stalled, pytest.raises(StoreError, match="took over"):
        stalled.commit({}, [Stalling({"history/late": b""})], feeds={})
    assert sql("select count(*) from runs") == [(2,)]
    assert storage.list("history/late") == []
    optrace("verify")


def test_a_server_that_goes_away_in_the_middle_of_a_write(s3, s3_server, ingest, optrace, monkeypatch, sql):
    monkeypatch.setenv("OPTRACE_STORE", f"s3://{servers.BUCKET}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(bucket, "LEASE_SECONDS", 1)
    ingest("2025-01-01", [call(1)])
    put = bucket.Bucket.put

    def put_then_stop_the_server(self, files):
        put(self, files)
        if any(path.startswith("traces/") for path in files):
            s3_server.stop()

    try:
        with monkeypatch.context() as patched:
            patched.setattr(bucket.Bucket, "put", put_then_stop_the_server)
            assert "Cannot write to the store" in ingest("2025-01-02", [call(1, 0.5)], status=2).err
        assert "Cannot read the store" in optrace("diff", status=2).err
    finally:
        s3_server.stop()
        s3_server.start()
    assert sql("select count(*) from traces") == [(1,)]
    ingest("2025-01-02", [call(1, 0.5)])
    assert sql("select count(*) from regressions") == [(1,)]
    optrace("verify")


def test_requests_do_not_grow_with_the_number_of_runs(s3, ingest, optrace, monkeypatch):
    requests, listed, call_api = Counter(), [], BaseClient._make_api_call

    def counting(client, operation, parameters):
        # How often a lease is renewed depends on the clock.
        requests[operation] += not parameters.get("Key", "").endswith(".lock")
        response = call_api(client, operation, parameters)
        listed.extend(response.get("Contents", ()))
        return response

    def night(number):
        requests.clear()
        listed.clear()
        ingest(date(2025, 1, 1) + timedelta(number), [call(1, number % 2), call(100 + number)])
        optrace("diff")
        return requests.total(), len(listed)

    monkeypatch.setattr(BaseClient, "_make_api_call", counting)
    ingest("2025-01-01", [call(1)])
    counts = [night(number) for number in range(1, 11)]
    # By the fourth night every table of history has a file.
    assert counts[-1][0] <= counts[2][0] + 3 < 60
    assert counts[-1][1] == 0


def test_a_bucket_that_does_not_exist_is_no_empty_store(s3, optrace):
    assert "NoSuchBucket" in optrace("sql", "from runs", "--store", "s3://no-such-bucket/x", status=2).err


def test_a_put_has_a_checksum_that_the_server_checks(s3):
    storage = open_storage(s3)

    def damage(request, **_):
        request.body = b"changed"

    storage._client.meta.events.register("before-send.s3.PutObject", damage)
    with pytest.raises(StoreError, match="Cannot write"):
        storage.put({"file": b"written"})
    assert storage.read("file") is None


def test_a_conflict_is_retried_and_a_cut_body_is_read_again(monkeypatch):
    replies = [(409, b"<Error><Code>ConditionalRequestConflict</Code></Error>", 0), (200, b"", 0)]
    replies += [(200, b"who", 2), (200, b"whole", 0)]
    checksums = []

    class Unsteady(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            status, body, lacking = replies.pop(0)
            self.send_response(status)
            for name, value in {"Content-Length": len(body) + lacking, "ETag": '"a"', "Connection": "close"}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            checksums.append(self.headers["Content-MD5"])
            self.do_GET()

    with serving(Unsteady) as origin:
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "made-up")
        monkeypatch.setenv("AWS_ENDPOINT_URL", origin)
        storage = open_storage("s3://made-up/store")
        assert storage.swap("file", None, b"whole") == '"a"'
        assert storage.read("file") == b"whole"
    assert checksums == [base64.b64encode(hashlib.md5(b"whole").digest()).decode()] * 2
