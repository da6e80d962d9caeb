"""What the page holds before any script runs. The other tests here need a browser."""

import base64
import gzip
import json
import re
from pathlib import Path

from tests.made_up import call


def test_the_summary_and_the_data_have_the_headline(ingest, optrace):
    for day, pcc in ((1, 1), (2, 0.5)):
        ingest(f"2025-01-0{day}", [call(1, pcc), call(2)])
    optrace("report", "--out", "report.html")
    page, headline = Path("report.html").read_text(), "Needs a person: 1 new incident of 1 config."
    ((name, feed),) = json.loads(gzip.decompress(base64.b64decode(re.search(r'id="data".*?>(.*?)<', page)[1])))
    assert (name, feed["runs"]["headline"][1:], f"<p>{headline}</p>" in page) == ("default", [headline], True)
