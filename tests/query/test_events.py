"""What is an event, and which are news, on given rows."""

from collections import defaultdict

from tests.query.given import DAY, database, history

# A story has a letter for each day, and a space for a day without the subject.
OUTCOMES = {
    "P": {"verdict": "pass"},
    "S": {"verdict": "unknown"},
    "W": {"verdict": "fail", "is_inaccurate": True, "has_raised": False},
    "A": {"verdict": "fail", "error": "Out of memory"},
    "B": {"verdict": "fail", "error": "The device did not open"},
    "C": {"verdict": "fail", "error": 'failed on setup with "No device"'},
    "a": {"verdict": "fail", "error": "Out of memory", "is_expected": True},
    "b": {"verdict": "fail", "error": "The device did not open", "is_expected": True},
}
# By day, each event's kind, with ! if it is news.
STORIES = {
    "PAAP": "1 regressed!, 3 fixed",
    "PAB": "1 regressed!, 2 other_cause!",
    "PAW": "1 regressed!, 2 other_cause!",
    "PWA": "1 regressed!, 2 other_cause!",
    "PBPW": "1 regressed!, 2 fixed, 3 regressed!",
    "PABBBBBBA": "1 regressed!, 2 other_cause!",
    "PAPAPA": "1 regressed!, 2 fixed, 3 relapsed!, 4 fixed, 5 relapsed",
    "PAPPPPPA": "1 regressed!, 2 fixed, 7 regressed!",
    "APA": "1 fixed, 2 relapsed!",
    "PA SA": "1 regressed!, 2 lost",
    " A": "1 new!",
    "PaaP": "1 regressed, 3 fixed",
    "aA": "1 unexpected!",
    "aPA": "1 fixed, 2 regressed!",
    "ab": "1 other_cause",
    "PCA": "1 regressed!, 2 regressed!",
    "PAa": "1 regressed!",
}


def a_test(letter, name="made.up::test_it[1]", **more):
    return [{"test": name, "page": "one.xml", **OUTCOMES[letter], **more}] if letter != " " else []


def a_config(letter, name="c1", **more):
    return (
        [{"op": "ttnn.add", "config_id": name, "has_raised": False, **OUTCOMES[letter], **more}]
        if letter != " "
        else []
    )


def told(feeds, marks=(), condition="kind <> 'gap'", what="kind"):
    query = f"select feed, {DAY}, {what}, is_news from events where {condition} order by all"
    found = defaultdict(list)
    for feed, day, kind, is_news in database(history(feeds, marks), query).execute(query).fetchall():
        found[feed].append(f"{day} {kind}{'!' * is_news}")
    return {feed: ", ".join(found[feed]) for feed in feeds}


def test_configs_and_tests_follow_the_same_rules():
    feeds = {
        f"{make.__name__} {story}": [make(letter) + make("P", "steady") for letter in story]
        for make in (a_test, a_config)
        for story in STORIES
    }
    assert told(feeds) == {feed: STORIES[feed.partition(" ")[2]] for feed in feeds}


def test_a_relapse_is_news_only_if_all_of_its_incident_had_stopped_failing_or_it_never_broke():
    def feed(one, other):
        return [a_config(first) + a_config(second, "c2") for first, second in zip(one, other, strict=True)]

    feeds = {"incident": feed("PAPA", "PAAA"), "baseline": feed("APAPA", "AAAAA")}
    assert told(feeds, condition="kind = 'relapsed'") == {
        "incident": "3 relapsed",
        "baseline": "2 relapsed!, 4 relapsed",
    }


def test_a_mark_covers_the_cause_and_the_target_that_were_marked():
    def feed(one, other=""):
        others = [a_config(letter, "c2", target="n150") for letter in other.ljust(len(one))]
        return [a_config(letter, target="p150") + own for letter, own in zip(one, others, strict=True)]

    feeds = {"again": feed("PAPPPPPA"), "cause": feed("PAB"), "target": feed("PAA", "PPA"), "old": feed("PBPAPPPPB")}
    feeds["ahead"] = feed("PPAB")
    marks = [(name, "ttnn.add", 3 if name == "old" else 1) for name in feeds]
    assert told(feeds, marks, "incident_id is not null and kind <> 'gap'") == {
        "again": "1 regressed, 7 regressed",
        "cause": "1 regressed, 2 other_cause!",
        "target": "1 regressed, 2 regressed!",
        "old": "1 regressed, 3 regressed, 8 regressed!",
        "ahead": "2 regressed, 3 other_cause!",
    }


def test_a_test_keeps_its_history_through_a_crash_and_a_new_name_unless_it_has_a_rival():
    def model(letter, name, **more):
        return a_test(letter, f"made.up::{name}[toy]", **{"model": "toy", "target": "n150"} | more)

    def trace(letter):
        return a_config(letter) + a_test(letter, op="ttnn.add", config_id="c1")

    feeds = {
        "renamed": [model("P", "old"), model("A", "new"), model("A", "newer"), model("P", "old")],
        "rival": [model("P", "old"), model("A", "one") + model("P", "other")],
        "other chip": [model("P", "old"), model("A", "old", target="p150")],
        "crashed": [model("P", "old"), model("B", "old", model=None, target=None), model("P", "old")],
        "two shards": [model("P", "old") + model("S", "old"), model("S", "old") + model("A", "old")],
        "trace": [trace("P"), trace("A"), trace("P"), a_test("B")],
    }
    assert told(feeds, what="concat_ws(' ', kind, coalesce(op, target))") == {
        "renamed": "1 regressed n150!, 3 fixed n150",
        "rival": "1 lost n150, 1 new n150!",
        "other chip": "1 lost n150, 1 new p150!",
        "crashed": "1 regressed n150!, 2 fixed n150",
        "two shards": "1 regressed n150!",
        "trace": "1 regressed ttnn.add!, 2 fixed ttnn.add, 3 lost ttnn.add, 3 regressed ttnn.add!",
    }
    marked = told({"renamed": feeds["renamed"]}, [("renamed", "made.up::newer[toy]", 2)])
    assert marked == {"renamed": "1 regressed, 3 fixed"}


def test_a_gap_is_what_each_of_the_last_three_runs_had():
    def night(*shards, shift=0, letter="P", without=()):
        """Ten tests in each of some of ten shards. A shift deals them out anew."""
        dealt = [(number, (number + shift * (number // 10)) % 10) for number in range(110) if number not in without]
        return [
            row
            for number, shard in dealt
            if (shard if number < 100 else 10) in shards
            for row in a_test(letter if shard == 0 else "P", f"t{number}", page=f"{shard if number < 100 else 10}.xml")
        ]

    usual, sunday = night(*range(10)), night(*range(11))
    own_models = [[row | {"model": row["test"]} for row in rows] for rows in (usual, night(*range(10), without=[5]))]
    feeds = {
        "dead": [usual, usual, night(*range(9)), night(*range(9))],
        "dead and dealt anew": [usual, night(*range(9), shift=1)],
        "dead on sunday": [usual, night(*range(9), 10)],
        "skipped": [usual, night(*range(10), letter="S")],
        "monday": [usual, usual, sunday, usual],
        "one test removed on monday": [usual, sunday, night(*range(10), without=[5])],
        "dealt anew": [usual, night(*range(10), shift=1)],
        "model": own_models,
        "blank": [a_test("P"), a_test("S"), a_test("S")],
    }
    assert told(feeds, condition="kind = 'gap'", what="metric") == dict.fromkeys(feeds, "") | {
        "dead": "2 shard!",
        "dead and dealt anew": "1 shard!",
        "dead on sunday": "1 shard!",
        "skipped": "1 shard!",
        "model": "1 model!",
        "blank": "1 nothing_measured!, 2 nothing_measured!",
    }


def test_an_error_that_says_nothing_of_an_op_names_none():
    def feed(error, *ops):
        return [a_config("P", "steady"), [row for op in ops for row in a_config("A", op, op=op, error=error)]]

    feeds = {
        "timeout": feed("Timeout exceeded after 30 seconds", "ttnn.add", "ttnn.exp"),
        "named": feed("Fatal error in exp", "ttnn.add", "ttnn.exp"),
        "alone": feed("Fatal error", "ttnn.add"),
        "placed": feed("TT_FATAL @ buffer.cpp:7: timed out", "ttnn.add", "ttnn.matmul"),
    }
    found = database(history(feeds), "from incidents").execute("select feed, op from incidents").fetchall()
    assert dict(found) == {"timeout": None, "named": "ttnn.exp", "alone": "ttnn.add", "placed": "ttnn.matmul"}
