"""Options that several commands take."""

from typing import Annotated

import typer

Store = Annotated[
    str | None,
    typer.Option(
        "--store",
        metavar="PATH",
        help="A folder or s3://bucket/prefix. Default: OPTRACE_STORE, then optrace.toml, then ./store.",
    ),
]
FeedToWrite = Annotated[str, typer.Option("--feed", metavar="NAME", help="The series of runs to store into.")]
FeedToRead = Annotated[
    str | None,
    typer.Option("--feed", metavar="NAME", help="Default: the only feed, or the one named 'default'."),
]
