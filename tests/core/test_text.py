import io

import pytest

from pipeline.core.streams import decoded, is_text
from tests.made_up import Trace, as_json, call, markdown, pipe_table

CYRILLIC = "Ошибка выделения памяти"


def failing_with(message, rows_before=30):
    return as_json([*map(call, range(rows_before)), call(1, compile_error="@")]).replace("@", message)


@pytest.mark.parametrize(
    ("message", "encoding"),
    [
        *((CYRILLIC, one) for one in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        *((text, "utf-8") for text in ("\u22121", "a\u200bb", "█" * 50, "😀")),
        *((text, "cp1252") for text in ("naïve", "Größe überschritten", "5 µs … ±3 °C", "3\xa0\xd7\xa04 “x” é")),
        *((text * 40, "cp1252") for text in ("1\xd732\xd764 ", "“a” ", "ä ö ü ", "\xa0")),
    ],
)
def test_a_message_is_decoded_as_it_was_written(message, encoding):
    page = failing_with(message)
    text = decoded(io.BytesIO(page.encode(encoding)))
    assert (is_text(page.encode(encoding)), text.read(len(page) + 1)) == (True, page)


def test_the_first_accent_may_come_late(read):
    page = markdown([call(1)]) + "\n" * 1_000_000 + markdown([Trace(attributes={"note": "naïve"})])
    page = page.replace("\n" * 100, " " * 99 + "\n")
    assert read(page.encode("cp1252"))[1]["attributes"][0][1]["text"] == "naïve"


@pytest.mark.parametrize("message", ["plain", "naïve"])
def test_a_file_that_a_crash_padded_with_zeros_is_not_taken_for_utf_16(message):
    page = f"| {message} |\n" * 100 + "\0" * 5000
    assert decoded(io.BytesIO(page.encode())).read(10_000) == page


def test_a_binary_file_that_passes_for_text_does_not_make_the_run_partial(ingest, sql):
    ingest("2025-01-01", {"ttnn.add.md": markdown([call(1)]), "weights.bin": b"\x80\x3f" * 4_000_000})
    assert sql("select status from pages order by page") == [("stored",), ("skipped",)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_traces_in_an_unknown_form_are_missed_in_any_encoding(ingest, encoding):
    rows = pipe_table([], [call(size).cells() for size in range(20)]).replace("|", "~")
    result = ingest("2025-01-01", {"ttnn.add.md": markdown([call(1)]), "notes.txt": rows.encode(encoding)}, status=3)
    assert "notes.txt is missing: it seems to hold traces" in result.err


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_a_typographic_minus_is_one_config_in_every_form(read, ensure_ascii):
    typed, typeset = ([Trace(attributes={"dim": f"{minus}1 : i32"})] for minus in "-\u2212")
    as_written = as_json(typeset) if ensure_ascii else as_json(typeset).replace("\\u2212", "\u2212")
    assert len({read(page)[0]["config_id"] for page in (markdown(typed), markdown(typeset), as_written)}) == 1


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("“naïve” ".encode() + "“naïve”".encode("cp1252"), "“naïve” “naïve”"),
        (CYRILLIC.encode() + b" \x81 " + CYRILLIC.encode(), f"{CYRILLIC} \ufffd {CYRILLIC}"),
        ("a\ud800b".encode("utf-16", "surrogatepass"), "a\ufffdb"),
    ],
)
def test_a_stray_byte_costs_one_character(content, text):
    assert decoded(io.BytesIO(content)).read() == text
