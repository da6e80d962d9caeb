"""Real servers on loopback, for the tests and the cluster demonstration. Each is ended by its process id."""

import atexit
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

import boto3
from botocore.config import Config

T = TypeVar("T")
LOOPBACK = "127.0.0.1"
BUCKET = "traces"
# Below those that the system gives to outgoing connections.
_PORTS = range(20_000, 32_000)
# SeaweedFS has little to do here. Go's defaults would spend more on idle threads and on collecting garbage.
_GO = {"GOMAXPROCS": "1", "GOGC": "400"}


def free_ports(count: int) -> list[int]:
    """Ports that stay free until their server starts, which may be minutes later."""
    return list(islice(filter(_reserve, random.SystemRandom().sample(_PORTS, 1000)), count))


def _reserve(port: int) -> bool:
    """Keeps the UDP port of that number, which tells other test processes that it is taken, and hinders no server."""
    token = socket.socket(type=socket.SOCK_DGRAM)
    try:
        token.bind((LOOPBACK, port))
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        token.close()
        return False
    atexit.register(token.close)
    return True


def wait_for(what: str, attempt: Callable[[], T | None], seconds: float = 120) -> T:
    """The first result that is true. An error counts as not yet."""
    deadline, pause, last_error = time.monotonic() + seconds, 0.1, None
    while time.monotonic() < deadline:
        try:
            if result := attempt():
                return result
        except Exception as error:
            last_error = error
        time.sleep(pause)
        pause = min(1, pause * 1.2)
    raise TimeoutError(f"Waited {seconds} s for {what}.") from last_error


def kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def running(
    command: Sequence[str], folder: Path, environment: Mapping[str, str] | None = None, user: str | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """In `folder`, with its output in `folder/log`, and in a process group of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "log").open("ab") as log:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            user=user,
        )
    try:
        yield process
    finally:
        kill(process)


@contextmanager
def redis(folder: Path) -> Iterator[str]:
    (port,) = free_ports(1)
    with running(["redis-server", "--bind", LOOPBACK, "--port", str(port), "--save", ""], folder):
        wait_for("Redis", lambda: socket.create_connection((LOOPBACK, port))).close()
        yield f"redis://{LOOPBACK}:{port}/0"


@contextmanager
def postgres(folder: Path) -> Iterator[str]:
    """Yields the URL of an empty database. The log is in `folder`."""
    (port,) = free_ports(1)
    # PostgreSQL refuses to run as root, and another user may be unable to reach `folder`.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="optrace-postgres-") as data:
        if user:
            shutil.chown(data, user)
        initialise = ["initdb", "--pgdata", data, "--username=dagster", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        subprocess.run(initialise, cwd=data, user=user, check=True, stdout=subprocess.DEVNULL)
        # No Unix socket, and no flushing, since the data is thrown away.
        command = ["postgres", "-D", data, "-h", LOOPBACK, "-p", str(port), "-k", "", "-F"]
        with running(command, folder, user=user) as server:
            wait_for(
                "PostgreSQL",
                lambda: (
                    not subprocess.call(["pg_isready", "-qUdagster", "-dpostgres", "-h", LOOPBACK, "-p", str(port)])
                ),
            )
            try:
                yield f"postgresql://dagster@{LOOPBACK}:{port}/postgres"
            finally:
                # Its children are not in its process group, so it must end them itself.
                server.send_signal(signal.SIGQUIT)
                server.wait()


class S3Server:
    """SeaweedFS's S3 server, with one bucket. It keeps its ports and its data from a stop to the next start."""

    def __init__(self, folder: Path, filer: str, port: int, grpc_port: int) -> None:
        self.environment = _aws_environment(port)
        self._folder, self._running = folder, ExitStack()
        self._command = [
            *("weed", "s3", f"-filer={filer}", f"-ip.bind={LOOPBACK}", f"-port={port}", f"-port.grpc={grpc_port}"),
            *("-port.iceberg=0", "-localSocket=s3.sock"),
        ]

    def start(self) -> None:
        self._running.enter_context(running(self._command, self._folder, os.environ | _GO | self.environment))
        client = boto3.session.Session("made-up", "made-up", region_name="us-east-1").client(
            "s3", endpoint_url=self.environment["AWS_ENDPOINT_URL"], config=Config(retries={"total_max_attempts": 1})
        )
        wait_for("SeaweedFS", lambda: client.list_buckets()["Buckets"] or client.create_bucket(Bucket=BUCKET))
        wait_for("a volume of SeaweedFS", lambda: client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready"))

    def stop(self) -> None:
        self._running.close()


def _aws_environment(port: int) -> dict[str, str]:
    """Made-up keys, and nothing that could lead a client to any other host."""
    return {
        **dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), f"http://{LOOPBACK}:{port}"),
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@contextmanager
def seaweedfs(folder: Path) -> Iterator[S3Server]:
    """Launches the storage, and yields its S3 server, which is not yet started.

    The storage holds up writes for its first 15 seconds, so launch it early and start the server when it is needed.
    """
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    port, grpc_port, *others = free_ports(2 + len(names))
    ports = dict(zip(names, others, strict=True))
    command = [
        *("weed", "server", "-filer", "-dir=.", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-master.telemetry=false"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0"),
        "-filer.localSocket=filer.sock",
        *(f"-{name}={number}" for name, number in ports.items()),
    ]
    server = S3Server(folder, f"{LOOPBACK}:{ports['filer.port']}.{ports['filer.port.grpc']}", port, grpc_port)
    with running(command, folder, os.environ | _GO):
        try:
            yield server
        finally:
            server.stop()
