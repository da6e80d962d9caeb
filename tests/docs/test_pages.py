from tests.docs.examples import commands
from tests.made_up import call, op_by_op, pages_of, write

PAGE = "docs/pages.md"


def test_the_commands(optrace):
    write("ops", pages_of([call(1)]))
    write(".", {f"shard-{number}.json": op_by_op({"model_name": f"toy {number}"}) for number in (1, 2)})
    *_, pages = [optrace(*arguments) for arguments in commands(PAGE)]
    assert all(name in pages.out for name in ("ttnn.add.md", "shard-1.json", "shard-2.json"))
