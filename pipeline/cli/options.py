"""What the commands share. Each imports its work only when it runs, since pyarrow and DuckDB are slow to load."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from pipeline.cli.terminal import Exit
from pipeline.core.settings import DEFAULT_FEED, Settings, load_settings
from pipeline.store import Store

if TYPE_CHECKING:
    from pipeline.query.snapshot import Snapshot

T = TypeVar("T")
Command = TypeVar("Command", bound=Callable[..., Any])

_STORE_HELP = "A folder or s3://bucket/prefix. Default: OPTRACE_STORE, then optrace.toml, then ./store."
feed_to_write = click.option(
    "--feed", metavar="NAME", default=DEFAULT_FEED, show_default=True, help="The series of runs to store into."
)
one_feed = click.option("--feed", metavar="NAME", help="Default: the only feed, or the one named 'default'.")
any_feed = click.option("--feed", metavar="NAME", help="Default: every feed.")


def format_option(*choices: str, help: str) -> Callable[[Command], Command]:
    return click.option("--format", type=click.Choice(choices), default=choices[0], show_default=True, help=help)


def command(*examples: str, **settings: Any) -> Callable[[Callable[..., Exit | None]], click.Command]:
    """Its help ends with the examples, and its last option is --store. It may return its exit status."""

    def decorate(function: Callable[..., Exit | None]) -> click.Command:
        epilog = "\b" + "".join(f"\nExample: optrace {example}" for example in examples)
        made = click.command(epilog=epilog, context_settings=settings)(function)
        return click.option("--store", metavar="PATH", help=_STORE_HELP, expose_value=False, callback=_remember)(made)

    return decorate


def _remember(context: click.Context, _: click.Parameter, location: str | None) -> None:
    context.obj = location


def chosen_settings() -> Settings:
    """With the store that the running command's --store names."""
    return load_settings(click.get_current_context().obj)


def chosen_store() -> Store:
    return Store(chosen_settings())


def answer(question: Callable[["Snapshot"], T], feed: str | None) -> T:
    from pipeline.query import ask

    return ask(chosen_store(), question, feed)
