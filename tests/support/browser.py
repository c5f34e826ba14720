"""A page in the system's Chromium, as the tests of --html read it."""

import contextlib
import shutil

# The page draws in the frame after the one that gives its parts their size.
SETTLED = """new Promise(done => {
  let frames = 3;
  (function wait() { frames-- ? requestAnimationFrame(wait) : done() })();
})"""


def find_chromium():
    return shutil.which("chromium") or shutil.which("google-chrome")


@contextlib.contextmanager
def open_browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=find_chromium())
        page = chromium.new_page(offline=True)
        page.set_default_timeout(120_000)
        yield Browser(page)
        chromium.close()


class Browser:
    def __init__(self, page):
        self.page = page
        self.errors = []
        self.requests = []
        page.on("pageerror", lambda error: self.errors.append(error.message))
        page.on("console", self.note_message)
        page.on("request", lambda request: self.requests.append(request.url))

    def note_message(self, message):
        if message.type == "error":
            self.errors.append(message.text)

    def settle(self):
        """Also insists that the page has thrown nothing, and has had nothing blocked."""
        self.page.evaluate(SETTLED)
        assert self.errors == []

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": 900})

    def use_scheme(self, name):
        self.page.emulate_media(color_scheme=name)

    def open(self, path, width=1200, scheme="light"):
        self.errors.clear()
        self.requests.clear()
        self.resize(width)
        self.use_scheme(scheme)
        self.page.goto(path.as_uri())
        self.settle()

    def each(self, selector, expression="node.textContent"):
        """The expression's value for each node that the selector finds."""
        values = self.page.locator(selector).evaluate_all(f"all => all.map(node => {expression})")
        assert self.errors == []
        return values

    def text(self, selector):
        return self.each(selector)[0]

    def click(self, selector, at=None):
        """With the mouse, in the middle of the first such node, or at a point within it."""
        self.page.locator(selector).first.click(position=at and {"x": at[0], "y": at[1]})
        self.settle()

    def press(self, label):
        """Presses the first button with that text."""
        self.page.get_by_role("button", name=label, exact=True).first.click()
        self.settle()

    def enter(self, selector, text):
        field = self.page.locator(selector).first
        field.fill(text)
        field.blur()
