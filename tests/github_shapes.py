"""Made-up replies of GitHub's REST API, with every field that its published schemas require."""

from datetime import timedelta

REPOSITORY = "made-up/compiler"
WEB = f"https://github.invalid/{REPOSITORY}"

_CREATED = "2020-01-01T00:00:00Z"
_USER_LINKS = "avatar html followers following gists starred subscriptions organizations repos events received_events"
_REPOSITORY_LINKS = """html archive assignees blobs branches collaborators comments commits compare contents
    contributors deployments downloads events forks git_commits git_refs git_tags issue_comment issue_events issues keys
    labels languages merges milestones notifications pulls releases stargazers statuses subscribers subscription tags
    teams trees hooks"""
_COUNTS = """forks forks_count stargazers_count watchers watchers_count size open_issues open_issues_count
    subscribers_count network_count"""
_FLAGS = "has_issues has_projects has_wiki has_pages has_discussions archived disabled"


def time(moment):
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def _all(names, value):
    return dict.fromkeys(names.split(), value)


def _links(names=""):
    return {"url": WEB} | {f"{name}_url": WEB for name in names.split()}


def _node(number, links=""):
    return {"id": number, "node_id": f"N{number}", **_links(links)}


def repository(number=1, full=False):
    owner = _node(7, _USER_LINKS) | {"login": "made-up", "gravatar_id": "", "type": "Organization", "site_admin": False}
    short = _node(number, _REPOSITORY_LINKS) | _all("private fork", False)
    short |= {"name": "compiler", "full_name": REPOSITORY, "owner": owner, "description": None}
    more = _links("git ssh clone svn") | _all(_COUNTS, 0) | _all(_FLAGS, False) | {"default_branch": "main"}
    more |= _all("mirror_url homepage language license", None) | _all("pushed_at created_at updated_at", _CREATED)
    return short | more if full else short


def run(one):
    return _node(one.id, "jobs logs check_suite artifacts cancel rerun workflow") | {
        "html_url": f"{WEB}/actions/runs/{one.id}",
        "path": ".github/workflows/nightly.yml",
        "display_title": "Nightly",
        "event": "pull_request" if one.is_of_a_fork else "schedule",
        "workflow_id": 1,
        "run_number": 1,
        "run_attempt": one.attempt,
        "head_branch": one.branch,
        "head_sha": one.sha,
        "head_commit": {"id": one.sha, "tree_id": one.sha, "message": "Made up", "timestamp": _CREATED}
        | _all("author committer", None),
        "status": one.status,
        "conclusion": one.conclusion if one.status == "completed" else None,
        "pull_requests": [],
        "created_at": time(one.created_at),
        "run_started_at": time(one.started_at),
        "updated_at": time(max([one.started_at, *(job.completed_at for job in one.jobs)])),
        "repository": repository(),
        "head_repository": repository(2 if one.is_of_a_fork else 1),
    }


def job(its_run, one):
    conclusion = "success" if one.uploads else "failure"
    upload = {"name": "Upload the report", "number": 2, "status": "completed", "conclusion": conclusion}
    upload |= {"started_at": time(one.completed_at - timedelta(seconds=5)), "completed_at": time(one.completed_at)}
    return _node(one.id, "run html check_run") | {
        "name": one.name,
        "run_id": its_run.id,
        "run_attempt": one.attempt,
        "workflow_name": "Nightly",
        "head_sha": its_run.sha,
        "head_branch": its_run.branch,
        "status": "completed",
        "conclusion": conclusion,
        "created_at": time(one.started_at),
        "started_at": time(one.started_at),
        "completed_at": time(one.completed_at),
        "steps": [upload],
        "labels": [],
        **_all("runner_id runner_name runner_group_id runner_group_name", None),
    }


def artifact(one):
    return _node(one.id, "archive_download") | {
        "name": one.name,
        "size_in_bytes": len(one.content),
        "expired": one.expired,
        "expires_at": time(one.created_at + timedelta(days=90)),
        **_all("created_at updated_at", time(one.created_at)),
    }


def comparison(base, page, total):
    return _links("html permalink diff patch") | {
        "status": "ahead",
        "behind_by": 0,
        "commits": [_commit(*one) for one in page],
        **_all("ahead_by total_commits", total),
        **_all("base_commit merge_base_commit", _commit(*base)),
    }


def _commit(sha, message):
    nobody = _all("author committer", None)
    details = _links() | nobody | {"message": message, "comment_count": 0, "tree": {"sha": sha, **_links()}}
    return _links("html comments") | nobody | {"sha": sha, "node_id": sha, "commit": details, "parents": []}
