"""An open report, as its reader sees it."""

from urllib.parse import parse_qsl

# Its listener is added after the page's own, and so is called once that has drawn.
_EXPECT_CHANGE = "() => { window.changed = new Promise((done) => addEventListener('hashchange', () => done())) }"
_GO = """(fragment) => {
    history.pushState(null, "", `#${fragment}`);
    dispatchEvent(new HashChangeEvent("hashchange"));
}"""
_UNFOLDED = """(selector) => {
    for (let more; (more = document.querySelector(`:is(${selector}) .more:not([hidden])`)); ) more.click();
    return [...document.querySelectorAll(selector)];
}"""
_PLAIN = "((one) => one.textContent.replace(/\\s+/g, ' ').trim())"


class ReportPage:
    """Whatever it does not define is Playwright's page's."""

    def __init__(self, page):
        self._page, self._problems, self._file = page, [], None
        page.on("console", lambda message: self._problems.append(message.text))
        page.on("pageerror", lambda error: self._problems.append(error))
        page.on("request", lambda one: one.url.startswith((self._file, "data:")) or self._problems.append(one.url))

    def __getattr__(self, name):
        return getattr(self._page, name)

    def open(self, path, fragment, width):
        self.set_viewport_size({"width": width, "height": 720})
        if self._file != path.absolute().as_uri():
            self._file = path.absolute().as_uri()
            self.goto(self._file)
            self.wait_until_drawn()
        self.evaluate("document.activeElement.blur()")
        self.go(fragment)

    def take_problems(self):
        problems, self._problems = self._problems, []
        return problems

    def wait_until_drawn(self):
        self.wait_for_selector("#summary", state="detached")

    @property
    def address(self):
        return dict(parse_qsl(self.evaluate("location.hash.slice(1)")))

    def navigate(self, action, *arguments, **options):
        self.evaluate(_EXPECT_CHANGE)
        action(*arguments, **options)
        self.evaluate("window.changed")

    def go(self, fragment):
        self.evaluate(_GO, fragment)

    def follow(self, selector, **options):
        self.navigate(self.locator(selector).first.click, **options)

    def back(self):
        self.navigate(self.evaluate, "history.back()")

    def text(self, selector):
        """With its white space made plain. Empty if nothing matches."""
        return " ".join(" ".join(self.locator(selector).all_inner_texts()).split())

    def each(self, selector, inner, read=_PLAIN):
        """What `read` gives for each `inner` element there, with every list unfolded."""
        found = f"({_UNFOLDED})(outer).flatMap((root) => [...root.querySelectorAll(inner)])"
        return self.evaluate(f"([outer, inner]) => {found}.map({read})", [selector, inner])

    def rows(self, selector):
        return self.each(selector, "tbody tr", f"(row) => [...row.cells].map({_PLAIN})")

    def linked(self, selector, name):
        return [
            dict(parse_qsl(link[1:]))[name] for link in self.each(selector, f"a[href*='&{name}=']", "(a) => a.hash")
        ]

    def lists(self):
        """The incidents in each list of a run's page."""
        read = "(one) => [one.closest('section').dataset.part, one.dataset.incident]"
        lists = {}
        for title, incident_id in self.each("section:has([data-incident])", "[data-incident]", read):
            lists.setdefault(title, []).append(incident_id)
        return lists


def part(title):
    return f"[data-part='{title}']"


def lists_of(triage):
    """What `ReportPage.lists` must give, by the JSON of `optrace triage`."""
    titles = {"news": "News", "known": "New, but marked or doubtful", "still_open": "Still open", "gaps": "Gaps"}
    titles |= {"recovered": "Recovered", "never_broke": "Failing, but in no incident"}
    lists = {title: triage[name] for name, title in titles.items()}
    lists["Gaps"] = sorted(lists["Gaps"], key=lambda gap: gap["run_at"], reverse=True)
    for title, kinds in {"Slower or less accurate": "slower less_accurate", "Better": "faster more_accurate"}.items():
        lists[title] = [one for one in triage["measure_incidents"] if one["kind"] in kinds.split()]
    return {title: list(dict.fromkeys(one["incident_id"] for one in rows)) for title, rows in lists.items() if rows}
