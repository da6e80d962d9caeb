"""Three made-up repositories: `xla` pins `mlir` by a CMake variable, and `mlir` has `metal` as a submodule."""

import base64
import json
import shlex
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest

from pipeline.core.errors import OptraceError
from pipeline.core.times import now
from pipeline.sources.git.pins import Address, Code, cmake_pins
from tests import loopback, made_up
from tests.made_up import call
from tests.support import need_program

SITE = "https://git.example.invalid"
CULPRIT = "Compute softmax in bf16"


def cmake(version, url=f"{SITE}/acme/mlir.git"):
    return {
        "third_party/CMakeLists.txt": f"""# set(MLIR_VERSION "0000000")
        if (NOT DEFINED MLIR_VERSION)
            set(MLIR_VERSION "{version}")
        endif()
        ExternalProject_Add(mlir GIT_REPOSITORY {url}
            GIT_TAG ${{MLIR_VERSION}})
        """
    }


class Repository(made_up.Repository):
    def __init__(self, folder):
        folder.parent.mkdir(exist_ok=True)
        super().__init__(folder)
        self.git("config", "uploadpack.allowFilter", "true")
        self.url = folder.as_uri()

    def add(self, subject, files=None, metal=None):
        made_up.write(self.folder, files or {})
        if files:
            self.git("add", *files)
        if metal:
            self.git("update-index", "--add", "--cacheinfo", f"160000,{metal},third_party/metal")
        self.git("commit", "--quiet", "--allow-empty", "--message", subject)
        return self.git("rev-parse", "HEAD")


class Stack:
    def __init__(self, folder):
        self.xla, self.mlir, self.metal = (Repository(folder / "acme" / name) for name in ("xla", "mlir", "metal"))
        self.xla.git("remote", "add", "origin", f"{SITE}/acme/xla.git")
        self.metal_good = self.metal.add("Start", {"src/reduce.cpp": "f32\n"})
        self.culprit = self.metal.add(CULPRIT, {"src/reduce.cpp": "bf16\n"})
        self.metal.add("Explain softmax", {"docs/softmax.md": "words\n" * 99})
        self.metal_bad = self.metal.add("Rework dispatch", {"src/dispatch.cpp": "code\n" * 99})
        modules = {".gitmodules": '[submodule "metal"]\npath = third_party/metal\nurl = ../metal\n'}
        self.mlir_good = self.mlir.add("Start", modules, self.metal_good)
        self.mlir.add("Add a pass", {"lib/pass.cpp": "code\n" * 50})
        self.mlir_bad = self.mlir.add("Uplift metal", metal=self.metal_bad)
        self.good = self.xla.add("Start", cmake(self.mlir_good))
        self.middle = self.xla.add("Tidy the plugin", {"src/plugin.cc": "code\n" * 20})
        self.bad = self.xla.add("Uplift mlir", cmake(self.mlir_bad[:9]))

    def declare(self, more="", **elsewhere):
        places = {"mlir": self.mlir.url, "metal": self.metal.url} | elsewhere
        listed = "".join(f'"acme/{name}" = "{place}"\n' for name, place in places.items())
        Path("optrace.toml").write_text(f'[repositories]\n{listed}[feeds.default]\ncode = "acme/xla"\n{more}')

    def between(self, before, after):
        elsewhere = {"acme/mlir": self.mlir.url, "acme/metal": self.metal.url}
        return Code(str(self.xla.folder), elsewhere, {}, None).between(before, after)


@pytest.fixture
def stack(tmp_path):
    need_program("git")
    return Stack(tmp_path)


@pytest.fixture
def night(ingest):
    def store(day, commit, pcc=1.0, *flags):
        return ingest(f"2025-01-0{day}", [call(1, pcc, "ttnn.softmax"), call(day)], "--commit", commit, *flags)

    return store


def test_a_culprit_two_levels_down_comes_first_everywhere(stack, ingest, optrace, site, monkeypatch, sql, browser):
    monkeypatch.setenv("HOOK", f"{site.origin}/hook")
    stack.declare('webhook_env = "HOOK"')
    for back, commit, pcc in ((1, stack.good, 1.0), (0, stack.bad, 0.5)):
        ingest(now().date() - timedelta(back), [call(1, pcc, "ttnn.softmax")], "--commit", commit)
    # From here on, all comes from the record.
    for folder in ("acme", ".cache", "store/history", "store/traces"):
        shutil.rmtree(folder)
    optrace("rebuild")
    optrace("verify")

    (incident,) = json.loads(optrace("triage", "--format", "json").out)["news"]
    first = incident["commits"][0]
    assert (first["repository"], first["commit"], first["uplift"]) == ("acme/metal", stack.culprit, stack.mlir_bad)
    assert first["link"] == f"{SITE}/acme/metal/commit/{stack.culprit}"
    assert (len(incident["commits"]), incident["commits"][-1]["subject"]) == (7, "Explain softmax")
    ticket = optrace("show", incident["incident_id"], "--format", "markdown").out
    optrace("report", "--out", "report.html")
    tab = browser.new_page()
    tab.goto(Path("report.html").absolute().as_uri())
    tab.get_by_text(CULPRIT).first.wait_for()
    for text in (optrace("triage").out, *site.posts, ticket, tab.inner_text("body")):
        shown = [one for one in incident["commits"] if f"{one['commit'][:10]} {one['subject']}" in text]
        assert min(shown, key=lambda one: text.index(f"{one['commit'][:10]} {one['subject']}")) == first
    assert len(site.posts) == 1
    assert f"<{first['link']}>" in ticket
    for ends in ((stack.bad, stack.good), (stack.mlir_bad, stack.mlir_good), (stack.metal_bad, stack.metal_good)):
        assert shlex.join(["git", "bisect", "start", *ends]) in ticket
    assert sql("select sequence, subject from commits order by all") == [(1, "Tidy the plugin"), (2, "Uplift mlir")]
    assert sql("select repository, count(*) from pinned_commits group by all order by all") == [
        ("acme/metal", 3),
        ("acme/mlir", 2),
    ]


def test_no_file_is_fetched_but_those_with_pins(stack):
    (culprit,) = (one for one in stack.between(stack.good, stack.bad) if one.subject == CULPRIT)
    assert culprit.paths == ["src/reduce.cpp"]
    listing = ["cat-file", "--batch-all-objects", "--batch-check"]
    cached = "".join(
        subprocess.check_output(["git", "-C", folder, *listing], text=True, stderr=subprocess.DEVNULL)
        for folder in Path(".cache/optrace/git").iterdir()
    )
    assert stack.mlir.git("rev-parse", "HEAD:.gitmodules") in cached
    assert cached.count(" blob ") == 1


def test_a_pin_may_leave_the_main_branch_and_go_back(stack):
    stack.mlir.git("checkout", "--quiet", "-b", "hotfix", stack.mlir_good)
    hotfix = stack.mlir.add("Hotfix", {"lib/fix.cpp": "code\n"})
    stack.mlir.git("checkout", "--quiet", "main")
    for pin in (hotfix, hotfix[:8]):
        shutil.rmtree(".cache", ignore_errors=True)
        found = stack.between(stack.bad, stack.xla.add("Pin a hotfix", cmake(pin)))
        assert [one.subject for one in found if one.uplift and not one.is_removed] == ["Hotfix"]
        assert {CULPRIT, "Add a pass"} < {one.subject for one in found if one.is_removed}
        stack.xla.git("reset", "--quiet", "--hard", stack.bad)


def test_what_a_merge_repeats_is_listed_once(stack):
    stack.xla.git("checkout", "--quiet", "-b", "release", stack.good)
    stack.xla.git("merge", "--quiet", "--no-ff", "--message", "Merge", "main")
    found = [one.commit for one in stack.between(stack.good, stack.xla.git("rev-parse", "HEAD"))]
    assert len(found) == len(set(found)) == 8


def test_a_shallow_clone_does_not_pass_for_a_whole_history(stack):
    stack.xla.git("clone", "--depth=1", stack.xla.url, "../shallow")
    stack.xla.git("-C", "../shallow", "fetch", "--depth=1", "origin", stack.good)
    with pytest.raises(OptraceError, match="--unshallow"):
        Code("acme/shallow", {}, {}, None).between(stack.good, stack.bad)


def test_an_unreadable_repository_is_said_and_tried_again(stack, night, optrace, sql):
    stack.declare()
    stack.metal.folder.rename("away")
    night(1, stack.good)
    assert "acme/metal" in night(2, stack.bad, 0.5).err
    (warning,) = json.loads(optrace("triage", "--format", "json").out)["warnings"]
    assert "acme/metal" in warning
    assert sql("select count(*) from pinned_commits") == [(2,)]
    Path("away").rename(stack.metal.folder)
    assert not night(3, stack.bad, 0.5).err
    assert sql("select day(run_at), count(*) from pinned_commits group by all") == [(2, 5)]
    assert sql("select day(run_at), count(*) from traces group by all order by all") == [(1, 2), (2, 2), (3, 2)]
    optrace("verify")


def test_what_stays_unread_is_not_said_again_every_night(stack, night):
    stack.declare(metal="absent")
    said = [night(day, commit).err for day, commit in enumerate((stack.good, stack.bad, stack.bad), 1)]
    assert ["acme/metal" in one for one in said] == [False, True, False]


def test_late_replaced_and_dropped_runs_get_their_ranges(stack, night, optrace, sql):
    def counts():
        return sql("select day(run_at), count(*) from stored.commits group by all order by all")

    stack.declare()
    night(3, stack.bad)
    night(1, stack.good)
    assert counts() == [(3, 7)]
    night(2, stack.middle)
    assert counts() == [(2, 1), (3, 6)]
    night(2, stack.bad, 0.5, "--replace")
    assert counts() == [(2, 7)]
    optrace("drop", "--feed", "default", "--run", "2025-01-02", "--yes")
    assert counts() == [(3, 7)]


def test_a_file_does_not_choose_where_to_connect(stack, site):
    """A pin of the same owner is read in the way that `code` is. Another owner's is not read."""
    sibling = [stack.xla.add("Pin", cmake(one, "../mlir")) for one in (stack.mlir_good, stack.mlir_bad)]
    other = [stack.xla.add("Pin", cmake(one, f"{site.origin}/acme/mlir")) for one in (stack.mlir_good, stack.mlir_bad)]
    code = Code(stack.xla.url, {}, {}, None)
    assert CULPRIT in [one.subject for one in code.between(*sibling)]
    (uplift,) = code.between(*other)
    assert "[repositories]" in uplift.note
    assert not site.requests


def test_a_token_goes_only_to_its_site(site):
    need_program("git")
    path, other = "/acme/xla/info/refs", loopback.Site()
    with loopback.serving(other.handler()) as other.origin:
        for one in (site, other):
            one.not_found = lambda request: loopback.reply(request, 401, WWW_Authenticate='Basic realm="made-up"')
        moved = f"{other.origin}{path}?service=git-upload-pack"
        for faults in ([], [lambda request: loopback.reply(request, 302, Location=moved)]):
            site.faults[path] = faults
            with pytest.raises(OptraceError):
                Code(f"{site.origin}/acme/xla", {}, {site.origin: "made-up"}, None).between("a" * 40, "b" * 40)
    sent = [{headers.get("Authorization") for _, headers in one.requests} for one in (site, other)]
    assert sent == [{None, f"Basic {base64.b64encode(b'x-access-token:made-up').decode()}"}, {None}]


@pytest.mark.parametrize(
    ("text", "pins"),
    [
        ("SET (V abc CACHE STRING x)\r\nFetchContent_Declare(a\r\nGIT_TAG ${V}\r\nGIT_REPOSITORY h:o/a.git)", ["abc"]),
        ('Add(GIT_REPOSITORY "h:o/a" GIT_TAG "v1.2") # GIT_TAG v0\nAdd(GIT_REPOSITORY h:o/b)', ["v1.2"]),
        ('Add(GIT_REPOSITORY h:o/a\n  COMMENT "Builds it (slowly)"\n  GIT_TAG v1)', ["v1"]),
        ("Add(GIT_REPOSITORY h:o/a GIT_TAG ${ELSEWHERE})", []),
    ],
)
def test_cmake_as_people_write_it(text, pins):
    assert [at for _, at in cmake_pins(text).values()] == pins


@pytest.mark.parametrize("url", ["https://me:secret@Host.invalid/acme/a.git/", "git@host.invalid:acme/a.git"])
def test_an_address_has_one_name_and_a_link_without_secrets(url):
    address = Address.of(url)
    assert (address.name, address.owner) == ("acme/a", ("host.invalid", "acme"))
    assert address.link("abc").lower() == "https://host.invalid/acme/a/commit/abc"
