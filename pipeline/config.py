"""`optrace.toml`: its keys, their checks, and errors that name the key."""

import difflib
import os
import re
import tomllib
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, model_validator

from pipeline.errors import OptraceError, cause_of
from pipeline.store.layout import checked_feed


def _beside_the_file(location: str, info: ValidationInfo) -> str:
    """A relative path means the same from any working directory."""
    if re.match(r"[^/]*:", location) or not info.context:
        return location
    return str(info.context / os.path.expanduser(location))  # noqa: PTH111 - leaves an unknown ~user as it is


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"'{name}' is not a time zone such as America/Toronto") from None
    return name


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise ValueError("must be the name of an environment variable, not its value")
    return name


Location = Annotated[str, Field(min_length=1), AfterValidator(_beside_the_file)]
Threshold = Annotated[float, Field(ge=-1, le=1, strict=True)]
Variable = Annotated[str, AfterValidator(_variable)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Feed(_Table):
    source: Location | None = None
    git: Location | None = None
    path: str | None = None
    schedule: str = "0 6 * * *"
    timezone: Annotated[str, AfterValidator(_time_zone)] = "UTC"
    start: date = date(2024, 9, 1)
    pcc_threshold: Threshold | None = None
    token_env: Variable | None = None
    webhook_env: Variable | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.source and self.git:
            raise ValueError("give `source` or `git`, not both")
        if self.path and not self.git:
            raise ValueError("`path` is a folder of a repository, and needs `git`")
        return self


class Executor(_Table):
    kind: Literal["in_process", "multiprocess", "celery"] = "in_process"
    broker_env: Variable = "OPTRACE_BROKER_URL"
    redeliver_after_seconds: Annotated[int, Field(gt=0)] = 3600


class Config(_Table):
    store: Location | None = None
    pcc_threshold: Threshold | None = None
    executor: Executor = Executor()
    feeds: dict[Annotated[str, AfterValidator(checked_feed)], Feed] = {}


def read_config(path: Path) -> Config:
    try:
        return Config.model_validate(tomllib.loads(path.read_text("utf-8-sig")), context=path.absolute().parent)
    except ValidationError as error:
        raise OptraceError("\n".join(f"{path}: {_explain(problem)}." for problem in error.errors())) from None
    except (OSError, ValueError, RecursionError, OptraceError) as error:
        raise OptraceError(f"{path}: {cause_of(error)}") from None


def _explain(problem: Any) -> str:
    """Never repeats a value that might be a secret."""
    place = [str(part) for part in problem["loc"]]
    if problem["type"] != "extra_forbidden":
        return f"{'.'.join(place)}: {problem['msg'].removeprefix('Value error, ')}"
    table = Config if len(place) == 1 else Feed if place[0] == "feeds" else Executor
    near = difflib.get_close_matches(place[-1], table.model_fields, 1, 0.5)
    hint = f"Did you mean `{near[0]}`? " if near else ""
    return f"{'.'.join(place)} is not a setting. {hint}The settings here are {', '.join(table.model_fields)}"
