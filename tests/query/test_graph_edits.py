"""`graph_edits`: random edits to real and made-up graphs are found, and nothing else is."""

import random
import re
import subprocess
import sys
from collections import Counter

import duckdb
import pytest

import pipeline
from tests.corpus_stores import unpacked
from tests.made_up_ci import MATRIX, encoder, graph, op, typed, wired
from tests.support import sized

EDITS = "graph_edits('default', '2026-03-01', '2026-03-02')"
_OP = re.compile(r'\s*(?:(%[^=]*) = )?"(ttnn\.\w+)"\(([^)]*)\)')
_VALUE = re.compile(r"%\w+")


@pytest.fixture
def two_runs(ingest):
    def store(before, after):
        ingest("2026-03-01", before)
        ingest("2026-03-02", after)

    return store


def _blocks(text):
    """The text in pieces. Every second is the lines of a function's ops and calls."""
    text = re.sub(r'(?m)^.*"ttnn\.deallocate".*\n', "", text)
    return [piece.splitlines(True) for piece in re.split(r'(?m)((?:^ +(?:%[^=\n(]* = |"ttnn\.).*\n)+)', text)]


def _values(line):
    """Those that it makes, and those that it takes."""
    made, _, rest = line.partition(" = ") if line.lstrip().startswith("%") else ("", "", line)
    return set(_VALUE.findall(made)), set(_VALUE.findall(rest))


def _scrambled(blocks, rng):
    """The same graph, with its ops in another order, and other numbers for its values, aliases and locations."""
    lines = []
    for number, block in enumerate(blocks):
        depth = {}

        def due(line, depth=depth):
            made, taken = _values(line)
            own = max((depth.get(name, 0) for name in taken), default=0) + rng.random()
            depth.update(dict.fromkeys(made, own))
            return own

        lines += sorted(block, key=due) if number % 2 else block
    return re.sub(r"(%|#loc|#ttnn_layout)([0-9]+)\b", lambda one: f"{one[1]}{99999 - int(one[2])}", "".join(lines))


def _edit(blocks, rng, edits):
    """Edits ops of the longest function that are no neighbours. Gives the ops before and after of each."""
    place = max(range(1, len(blocks), 2), key=lambda place: len(blocks[place]))
    lines, made = blocks[place], []
    values = [set().union(*_values(line)) for line in lines]
    touched = set(_VALUE.findall(blocks[place + 1][0]))

    def has_twin(at, name):
        return sum(bool(own & values[at]) and name in line for own, line in zip(values, lines, strict=True)) > 1

    for at in rng.sample(range(len(lines)), len(lines)):
        found = _OP.match(lines[at])
        if not found or values[at] & touched or len(made) == edits:
            continue
        result, name, operands = found.groups("")
        kind = rng.choice(["insert", "remove", "replace", "change"])
        readers = [other for other in range(len(lines)) if other != at and result in values[other]]
        if kind == "replace":
            lines[at] = lines[at].replace(name, "ttnn.made_up", 1)
            made.append(((name,), ("ttnn.made_up",)))
        elif kind == "change":
            rest = lines[at][found.end() :]
            rest = f" <{{made_up = 1, {rest[3:]}" if rest.startswith(" <{") else f" <{{made_up = 1}}>{rest}"
            lines[at] = found[0] + rest
            made.append(((name,), (name,)))
        elif kind == "insert" and readers:
            added = op(twin := rng.choice(["typecast", "reshape", "add"]), *[[typed(3, layout="")]] * 2).replace(
                "%arg0", result
            )
            lines[at] += f"    {added.replace('%1 =', f'%new{at} =')}\n"
            lines[readers[0]] = re.sub(rf"{result}\b", f"%new{at}", lines[readers[0]])
            made.append(((), (f"ttnn.{twin}",)))
        # Of two like ops in a row, nobody can say which went.
        elif kind == "remove" and readers and _VALUE.fullmatch(operands) and not has_twin(at, name):
            lines[at] = ""
            for reader in readers:
                lines[reader] = re.sub(rf"{result}\b", operands, lines[reader])
            made.append(((name,), ()))
        else:
            continue
        touched |= values[at].union(*(values[reader] for reader in readers))
    blocks[place] = "".join(lines).splitlines(True)
    return Counter(made)


def _random_graph(rng):
    """Equal layers of few kinds of op, with branches, a mask that all layers read, and ops that nothing reads."""
    layer = [
        (rng.choice(["add", "matmul", "exp", "reshape"]), [-1, *rng.sample([-2, -3, -5, "mask"], rng.randrange(2))])
        for _ in range(rng.randint(6, 20))
    ]
    ops = [("ones", [])]
    for _ in range(rng.choice([1, 3, 40])):
        for name, inputs in layer:
            ops.append((name, [0 if back == "mask" else max(0, len(ops) + back) for back in inputs]))
    ops += [("update_cache", [maker]) for maker in range(3, len(ops), len(layer))]
    return wired(ops)


def _check(texts, two_runs, sql):
    before, after, expected = {}, {}, {}
    for seed, text in enumerate(texts):
        rng, blocks = random.Random(seed), _blocks(text)
        before[f"m{seed}x.mlir"] = text
        expected[f"m{seed}x"] = _edit(blocks, rng, [5, 1, 0, 12][seed % 4])
        after[f"m{seed}x.mlir"] = _scrambled(blocks, rng)
    two_runs(before, after)
    found = {model: Counter() for model in expected}
    for model, went, came, times, page, line in sql(
        f"select model, ops_before, ops_after, times, page, line from {EDITS}"
    ):
        found[model][tuple(went), tuple(came)] += times
        assert f'"{(came or went or [""])[0]}' in (after if came else before)[page].splitlines()[line - 1]
    assert sum(edits.total() for edits in expected.values()) > len(texts)
    wrong = [(model, found[model] - own, own - found[model]) for model, own in expected.items() if own != found[model]]
    assert not wrong, "\n".join(map(str, wrong))


def test_random_edits_to_made_up_graphs_are_found(two_runs, sql):
    _check([_random_graph(random.Random(seed)) for seed in range(sized(12, 40))], two_runs, sql)


def test_random_edits_to_real_graphs_are_found(corpus, two_runs, sql):
    folder = unpacked(corpus / "mlir.tar.gz")
    names = ["falcon3-7b-bf16", "resnet18", "zimage-prefix-opt1", "pair-working", "zimage-text-encoder-2026-03"]
    _check([next((folder / name).glob("*.mlir")).read_text() for name in names], two_runs, sql)
    # A load works the bytes out for itself, and must agree with the view.
    held = """
        select run_at, page[:-6], memory_space || '_bytes', sum(allocated_bytes)::double
        from tensors semi join (from traces where not is_const_eval) using (run_at, page, line)
        where role = 'output' and memory_space in ('l1', 'dram') group by all"""
    measured = sql("select run_at, model, metric, value from measures where metric like '%bytes' and value > 0")
    assert set(measured) == set(sql(held))
    assert {row[2] for row in measured} == {"l1_bytes", "dram_bytes"}


def test_fused_attention_is_one_edit_though_all_layers_share_a_mask(two_runs, sql):
    two_runs({"bert.mlir": encoder(400)}, {"bert.mlir": encoder(400, is_fused=True)})
    plain = [f"ttnn.{name}" for name in ("transpose", "matmul", "multiply", "add", "softmax", "matmul")]
    assert sql(f"select ops_before, ops_after, times, locations from {EDITS}") == [
        (plain, ["ttnn.scaled_dot_product_attention"], 400, ["op.12", "op.32", "op.52"]),
        ([], ["ttnn.typecast"], 1, ["op.2"]),
    ]


def test_values_before_and_after_and_changes_of_the_dataflow_alone(two_runs, sql):
    def matmul(fidelity):
        setting = f"#ttnn.device_compute_kernel_config<math_fidelity = {fidelity}, fp32_dest_acc_en = true>"
        return wired([("ones", []), (f"matmul compute_config = {setting}", [0, 0])])

    def subtract(*operands):
        return wired([("ones", []), ("zeros", []), ("subtract", operands)])

    def sort(result):
        return graph(op("sort", [MATRIX], [MATRIX] * 2), op("exp", [MATRIX]).replace("%arg0", f"%1#{result}"))

    two_runs(
        {"a.mlir": matmul("hifi4"), "b.mlir": subtract(0, 1), "c.mlir": sort(0), "d.mlir": encoder(3)},
        {"a.mlir": matmul("lofi"), "b.mlir": subtract(1, 0), "c.mlir": sort(1), "d.mlir": encoder(4)},
    )
    assert sql(f"select change from {EDITS} where model < 'd'") == [
        ("ttnn.matmul: compute_config.math_fidelity hifi4 → lofi",),
        ("ttnn.subtract: input 1 from ttnn.ones → ttnn.zeros; input 2 from ttnn.zeros → ttnn.ones",),
        ("ttnn.exp: input 1 from ttnn.sort's result 1 → 2",),
    ]
    edges = "select from_op, from_line, to_line, position from edges where model = 'b' order by run_at, position"
    assert sql(edges) == [
        ("ttnn.ones", 10, 12, 1),
        ("ttnn.zeros", 11, 12, 2),
        ("ttnn.zeros", 11, 12, 1),
        ("ttnn.ones", 10, 12, 2),
    ]
    assert sql(f"select len(ops_before), len(ops_after), times from {EDITS} where model = 'd'") == [(0, 25, 1)]


def test_a_shard_is_told_in_words_and_a_long_setting_that_went_is_one_difference(two_runs, sql):
    def call(setting):
        return graph(op("exp", attributes=setting, location='"-1|unknown|unknown|-1|aten__exp"'))

    shard = "memory_config = #ttnn.memory_config<#ttnn.buffer_type<l1>, <width_sharded>, #ttnn.shard_spec<<{}_major>>>"
    program = "program_config = #ttnn.wide<a = 1, b = 2, c = 3, d = 4, e = 5>"
    two_runs(
        {"a.mlir": call(shard.format("row")), "b.mlir": call(program)},
        {"a.mlir": call(shard.format("col")), "b.mlir": call("")},
    )
    assert sql(f"select change, locations from {EDITS}") == [
        ("ttnn.exp: memory_config l1 row_major width_sharded → l1 col_major width_sharded", ["a.mlir:10"]),
        ("ttnn.exp: program_config #ttnn.wide<a = 1, b = 2, c = 3, d = 4, e = 5> → unset", ["b.mlir:10"]),
    ]


def test_graphs_are_paired_by_what_they_hold_and_a_dead_job_is_no_edit(two_runs, sql):
    def dumps(model, *graphs):
        return {f"ttnn_{model}_g{number}_1784008145090.mlir": text for number, text in enumerate(graphs)}

    prefill, decode, other = encoder(2), encoder(2, tensor=typed(1, 128)), graph(op("argmax"))
    two_runs(
        dumps("shifted", prefill, decode) | dumps("died", prefill, decode),
        dumps("shifted", other, prefill, decode.replace("gelu", "relu")) | dumps("died", decode),
    )
    assert sql(f"select model, graph, change, times from {EDITS}") == [
        ("shifted", "g2", "ttnn.gelu became ttnn.relu", 2),
        ("shifted", "g0", "a graph of 1 op came", 1),
    ]


def test_python_has_the_macro_and_exported_views_say_that_they_lack_it(two_runs, optrace):
    two_runs({"a.mlir": graph(op("sort"))}, {"a.mlir": graph(op("topk"))})
    for _ in range(2):
        cursor = pipeline.connect().cursor()
        assert cursor.sql(f"select change from {EDITS}").fetchall() == [("ttnn.sort became ttnn.topk",)]
    # The command keeps NumPy out, unless it may be needed.
    command = [sys.executable, "-m", "pipeline", "sql", f"select change from {EDITS}"]
    assert "ttnn.sort became ttnn.topk" in subprocess.check_output(command, text=True)
    with pytest.raises(duckdb.Error, match="graph_edits needs Python"):
        duckdb.connect().execute(optrace("views").out).sql(f"from {EDITS}").fetchall()
