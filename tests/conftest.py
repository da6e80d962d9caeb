import functools
import gc
import itertools
import os
import secrets
import shutil
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

import botocore.session
import duckdb
import pytest
from hypothesis import HealthCheck, settings

import pipeline
from pipeline.cli.main import run
from pipeline.cli.terminal import Exit
from pipeline.query import ask
from pipeline.store import open_store
from scripts import servers
from tests import corpus_stores, loopback, made_up
from tests.support import CORPUS, IN_CI, chromium, executed, files_of, need, need_program

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Debian 12's Python takes no `filter`, and newer ones warn without it.
tarfile.TarFile.extraction_filter = staticmethod(getattr(tarfile, "data_filter", lambda member, _: member))

_MEMORY = "/dev/shm"


def pytest_configure():
    """A store is many small files, each of them flushed, so they go to memory where there is room to spare."""
    if "TMPDIR" not in os.environ and os.access(_MEMORY, os.W_OK):
        found = os.statvfs(_MEMORY)
        if found.f_bavail * found.f_frsize > 6 << 30 and not found.f_flag & os.ST_NOEXEC:
            os.environ["TMPDIR"] = tempfile.tempdir = _MEMORY


def pytest_itemcollected(item):
    """A test is slow if it has a browser, the S3 server or ttnn. With the parameter "s3", it asks for the server."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if "s3" in parameters or {"browser", "s3_server", "_libraries"} & set(item.fixturenames):
        item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """The collector would otherwise go through all of Dagster, again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def _for_small_queries():
    """Threads cost more than these queries. CI keeps them, as users have them."""

    def connect(*arguments, config=None, real=duckdb.connect, **options):
        return real(*arguments, config={"threads": 1} | (config or {}), **options)

    with pytest.MonkeyPatch.context() as patched:
        if not IN_CI:
            patched.setattr(duckdb, "connect", connect)
        yield


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test has a working directory of its own, and so a ./store of its own."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("OPTRACE_", "DAGSTER_", "AWS_", "GITHUB_")) and not name.startswith("OPTRACE_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def optrace(capsys):
    def command(*arguments, status=0):
        capsys.readouterr()
        result = Result(run([str(argument) for argument in arguments]), *capsys.readouterr())
        assert result.status != Exit.CRASHED, result.err
        assert status in (None, result.status), result
        return result

    return command


@pytest.fixture
def ingest(optrace, tmp_path):
    """Stores a run from a list of traces, or from a dict of files."""
    folders = (tmp_path / f"source-{number}" for number in itertools.count())

    def ingest_run(when, pages, *flags, status=0):
        files = pages if isinstance(pages, dict) else made_up.pages_of(pages)
        folder = made_up.write(next(one for one in folders if not one.exists()), files)
        return optrace("ingest", folder, "--date", when, *flags, status=status)

    return ingest_run


@pytest.fixture(scope="module")
def _built():
    return {}


@pytest.fixture
def once(_built, tmp_path):
    """The first test of a module runs the function. The others get what it returned, and the files that it left."""

    def built(make):
        if make.__code__ in _built:
            made_up.write(tmp_path, _built[make.__code__][1])
        else:
            _built[make.__code__] = make(), files_of(tmp_path)
        return _built[make.__code__][0]

    return built


@pytest.fixture
def sql():
    def query(text, store=None):
        return ask(open_store(store), lambda snapshot: executed(snapshot, text).fetchall())

    return query


@pytest.fixture
def read(tmp_path):
    """A page's traces as dicts. Rejects raise, unless a list is given for them."""

    def read_rows(content, name="page.md", rejects=None):
        path = made_up.write(tmp_path / "read", {name: content}) / name
        return pipeline.read_page(path, on_reject=None if rejects is None else rejects.append).read_all().to_pylist()

    return read_rows


@pytest.fixture
def site():
    served = loopback.Site()
    with loopback.serving(served.handler()) as served.origin:
        served.url = f"{served.origin}/book/"
        yield served


@pytest.fixture
def repository(tmp_path):
    need_program("git")
    return made_up.Repository(tmp_path / "repository")


@pytest.fixture(scope="session")
def corpus() -> Path:
    need(CORPUS.is_dir(), f"the corpus of real pages in {CORPUS}, or where OPTRACE_CORPUS says")
    return CORPUS


@pytest.fixture(scope="session", params=["in order", "shuffled", "from git"])
def aten_store(request, corpus, tmp_path_factory):
    """The 28 ATen runs, in the feed 'default'. Tests only read it."""
    if request.param == "from git":
        need_program("git")
    return corpus_stores.shared(tmp_path_factory, f"aten {request.param}", corpus_stores.aten, corpus, request.param)


@pytest.fixture(scope="session")
def aten_store_in_order(corpus, tmp_path_factory):
    return corpus_stores.shared(tmp_path_factory, "aten in order", corpus_stores.aten, corpus, "in order")


@pytest.fixture(scope="session")
def tt_torch_store(corpus, tmp_path_factory):
    """tt-torch's six runs, in the feed 'default'. Tests only read it."""
    return corpus_stores.shared(tmp_path_factory, "tt-torch", corpus_stores.tt_torch, corpus)


@pytest.fixture(scope="session", autouse=True)
def _warm_up_seaweedfs(request):
    """It gets ready while other tests run."""
    if shutil.which("weed") and any("s3_server" in test.fixturenames for test in request.session.items):
        request.getfixturevalue("seaweedfs")


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    need_program("weed")
    with servers.seaweedfs(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def s3_server(seaweedfs):
    seaweedfs.start()
    with pytest.MonkeyPatch.context() as patched:
        # Each command would otherwise parse botocore's description of S3 again, which is most of its time.
        patched.setattr(botocore.session, "create_loader", functools.cache(botocore.session.create_loader))
        yield seaweedfs


@pytest.fixture
def s3(s3_server, monkeypatch):
    """Makes an empty prefix of a real S3 server the default store."""
    url = f"s3://{servers.BUCKET}/{secrets.token_hex(4)}"
    for name, value in (s3_server.environment | {"OPTRACE_STORE": url}).items():
        monkeypatch.setenv(name, value)
    return url


@pytest.fixture
def browser():
    with chromium() as launched:
        yield launched
