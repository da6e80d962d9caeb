"""A stand-in for GitHub's REST API on loopback, with a second server as the storage that downloads redirect to.

Its repository is made up. `Hub.replies` keeps what it sent, so that a test can check that against GitHub's schemas.
"""

import hashlib
import io
import itertools
import json
import re
import zipfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests import github_shapes as shapes
from tests.loopback import reply, serving

REPOSITORY, WORKFLOW, TOKEN = shapes.REPOSITORY, "nightly.yml", "made-up-token"
JOB_TIME = timedelta(minutes=10)


@dataclass
class Artifact:
    id: int
    name: str
    content: bytes
    created_at: datetime
    expired: bool = False


@dataclass
class Job:
    id: int
    name: str
    attempt: int
    started_at: datetime
    completed_at: datetime
    uploads: bool = True


@dataclass
class Run:
    id: int
    created_at: datetime
    started_at: datetime
    sha: str
    branch: str = "main"
    status: str = "completed"
    conclusion: str = "success"
    is_of_a_fork: bool = False
    attempt: int = 1
    artifacts: list = field(default_factory=list)
    jobs: list = field(default_factory=list)


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


class Hub:
    """`faults` maps a piece of a path to functions that each answer one request in place of the server."""

    def __init__(self):
        self.runs, self.faults = [], {}
        # (hash, message) of the branch's commits, oldest first.
        self.commits = []
        self.requests, self.storage_requests, self.downloads, self.replies = [], [], [], []
        self.most_per_page, self.most_per_search = 100, 1000
        self._ids = itertools.count(80_000_000_001)

    def commit(self, message):
        self.commits.append((hashlib.sha1(str(len(self.commits)).encode()).hexdigest(), message))
        return self.commits[-1][0]

    def add_run(self, when, artifacts, sha=None, **more):
        """`artifacts` maps a name to its files, to the bytes of its download, or to None if its job uploads nothing.

        Each has a job of its own, and the jobs run side by side. A name's {job} and {ms} become the job's id and time.
        """
        moment = datetime.fromisoformat(when).replace(tzinfo=UTC)
        run = Run(next(self._ids), moment, moment, sha or self.commit(f"Made-up change of {when}"), **more)
        self._run_jobs(run, artifacts)
        self.runs.append(run)
        return run

    def rerun(self, run, artifacts):
        """Runs the jobs of these artifacts again. The others are listed in the new attempt with their old times."""
        others = [job for job in run.jobs if job.attempt == run.attempt and job.name not in artifacts]
        run.attempt, run.started_at = run.attempt + 1, run.started_at + timedelta(hours=5)
        run.jobs += [Job(next(self._ids), job.name, run.attempt, job.started_at, job.completed_at) for job in others]
        self._run_jobs(run, artifacts)

    def _run_jobs(self, run, artifacts):
        for number, (name, files) in enumerate(artifacts.items(), 1):
            job = Job(next(self._ids), name, run.attempt, run.started_at, run.started_at + number * JOB_TIME)
            job.uploads = files is not None
            run.jobs.append(job)
            if files is not None:
                name = name.format(job=job.id, ms=int(job.completed_at.timestamp() * 1000))
                content = zipped(files) if isinstance(files, dict) else files
                run.artifacts.append(Artifact(next(self._ids), name, content, job.completed_at))

    def answer_api(self, request):
        self.requests.append(request.path)
        url = urlsplit(request.path)
        path, query = url.path.removeprefix(f"/api/repos/{REPOSITORY}"), dict(parse_qsl(url.query))
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.refuse(request, 401, "Bad credentials")
        if path == "":
            return self._send(request, "repository", shapes.repository(full=True))
        if path == f"/actions/workflows/{WORKFLOW}/runs":
            runs = self._search(query)
            return self._send_list(request, "workflow_runs", map(shapes.run, runs[: self.most_per_search]), len(runs))
        if run := next((run for run in self.runs if path == f"/actions/runs/{run.id}"), None):
            return reply(request, 200, json.dumps(shapes.run(run)), Content_Type="application/json")
        if match := re.fullmatch(r"/actions/runs/(\d+)/(artifacts|jobs)", path):
            run = next(run for run in self.runs if run.id == int(match[1]))
            jobs = [
                shapes.job(run, job) for job in run.jobs if query.get("filter") == "all" or job.attempt == run.attempt
            ]
            listed = jobs if match[2] == "jobs" else list(map(shapes.artifact, reversed(run.artifacts)))
            return self._send_list(request, match[2], listed, len(listed))
        if match := re.fullmatch(r"/actions/artifacts/(\d+)/zip", path):
            artifact = self._artifact(match[1])
            if artifact is None or artifact.expired:
                return self.refuse(request, 410 if artifact else 404, "Gone")
            return reply(request, 302, Location=f"{self.storage}/{artifact.id}/{artifact.name}?sig=made-up-signature")
        hashes = [sha for sha, _ in self.commits]
        if (match := re.fullmatch(r"/compare/(\w+)\.\.\.(\w+)", path)) and {*match.groups()} <= {*hashes}:
            base, head = map(hashes.index, match.groups())
            between = self.commits[base + 1 : head + 1]
            page, link = self._page(request, between)
            return self._send(
                request, "comparison", shapes.comparison(self.commits[base], page, len(between)), Link=link
            )
        return self.refuse(request, 404, "Not Found")

    def answer_storage(self, request):
        self.storage_requests.append(dict(request.headers))
        artifact = self._artifact(request.path.split("/")[1])
        self.downloads.append(artifact.name)
        reply(request, 200, artifact.content, Content_Type="application/zip")

    def refuse(self, request, status, message, **headers):
        self._send(request, "error", {"message": message, "status": str(status)}, status, **headers)

    def _artifact(self, number):
        return next((one for run in self.runs for one in run.artifacts if one.id == int(number)), None)

    def _search(self, query):
        created = re.sub(r"^<=(.*)", r"..\1", query.get("created", "")).removeprefix(">=")
        first, _, last = created.partition("..")
        return [
            run
            for run in sorted(self.runs, key=lambda run: run.created_at, reverse=True)
            if (query.get("branch", run.branch), query.get("status", run.status)) == (run.branch, run.status)
            and first <= shapes.time(run.created_at) <= (last or "9")
        ]

    def _page(self, request, items):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        size, page = min(int(query.get("per_page", 30)), self.most_per_page), int(query.get("page", 1))
        link = f'<{self.origin}{url.path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return items[(page - 1) * size : page * size], link if page * size < len(items) else None

    def _send_list(self, request, key, items, total):
        page, link = self._page(request, list(items))
        self._send(request, key, {"total_count": total, key: page}, Link=link)

    def _send(self, request, kind, body, status=200, **headers):
        text = json.dumps(body)
        self.replies.append((kind, text))
        reply(request, status, text, Content_Type="application/json", **headers)

    def handler(self, answer):
        faults = self.faults

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                waiting = next((own for piece, own in faults.items() if own and piece in self.path), [answer])
                with suppress(OSError):
                    waiting.pop(0)(self)

            def log_message(self, *_):
                pass

        return Handler


@contextmanager
def serving_github(monkeypatch):
    hub = Hub()
    with serving(hub.handler(hub.answer_api)) as hub.origin, serving(hub.handler(hub.answer_storage)) as hub.storage:
        hub.environment = {"GITHUB_API_URL": f"{hub.origin}/api", "GITHUB_TOKEN": TOKEN}
        for name, value in hub.environment.items():
            monkeypatch.setenv(name, value)
        yield hub
