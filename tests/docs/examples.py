"""The examples of a page of the docs, for the test that runs them."""

import re
import shlex

from tests.support import CHECKOUT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


def commands(page):
    """The arguments of each `optrace` line in its shell blocks, without a redirection or a comment."""
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    return [shlex.split(line.partition(" > ")[0], comments=True)[1:] for line in lines if line.startswith("optrace ")]


def is_excerpt(block, output):
    """Whether the output has the block's text in that order. `…` stands for anything."""
    return re.search(".*".join(map(re.escape, re.split(r"\s*…\s*", block.strip()))), output, re.DOTALL) is not None
