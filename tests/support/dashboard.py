"""The dashboard on a free port, a browser that visits it, and a strategy whose words are hostile."""

import asyncio
import html
import re
from contextlib import asynccontextmanager, suppress
from functools import partial

import httpx2

from console.dashboard.app import server_for
from console.dashboard.listener import listen, url_of
from steadyhand import Strategy
from tests.support.rig import until

HOSTILE = '</script><script>window.broken=1</script><img src=x onerror="window.broken=1">'
WIDTHS = {"desktop": 1280, "phone": 360}
PATIENCE_MS = 90_000


class Loud(Strategy):
    name = "loud"
    lookback = 1

    def analyze(self, history):
        return {"close": history.candles.close}

    def propose(self, view):
        return self.signal(view, 0 if view.position else 1, f"because {HOSTILE}\0", expected_return=0.01)


LOUD = f"{__name__}:Loud"


@asynccontextmanager
async def serving_dashboard(token=None):
    """Yields an HTTP client for it."""
    with listen(port=0) as listener:
        server = server_for(token)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            async with httpx2.AsyncClient(base_url=url_of(listener), timeout=90, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            await serving


def text_of(response):
    """A page's text as one line, with everything unfolded."""
    assert response.status_code == 200, response.text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


class Visitor:
    def __init__(self, page, url):
        self.page, self.url = page, url.rstrip("/")
        self.complaints, self.requests = [], []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("console", lambda message: self.complaints.append(message.text))
        page.on("request", lambda request: self.requests.append(request.url))

    async def open(self, path):
        await self.page.goto(self.url + path)
        return await self.inspect()

    async def click(self, role, name, within="body"):
        await self.page.locator(within).get_by_role(role, name=name).first.click()

    async def sees(self, text, within="main"):
        await self.page.locator(within).get_by_text(text).first.wait_for()

    async def reply(self):
        """The last reply to the button that was pressed, and whether it says that all was done."""
        reply = self.page.locator("#reply:is([data-state=done], [data-state=unfinished], [data-state=failed])")
        return await reply.get_attribute("data-state"), await reply.locator("p").inner_text()

    async def tap(self, role, name):
        """Presses a button on a phone, where it has to be on the screen and large enough for a finger."""
        await self.page.set_viewport_size({"width": WIDTHS["phone"], "height": 640})
        button = self.page.get_by_role(role, name=name, exact=True).first
        await button.scroll_into_view_if_needed()
        box = await button.bounding_box()
        assert box["height"] >= 44 and 0 <= box["x"] <= WIDTHS["phone"] - box["width"], (name, box)
        await until(partial(self.page.evaluate, f"document.documentElement.scrollWidth <= {WIDTHS['phone']}"), 30)
        await button.click()

    async def another_tab(self):
        return Visitor(await self.page.context.browser.new_page(), self.url)

    async def inspect(self):
        """What holds on every page. Returns its text, with everything unfolded."""
        page = self.page
        await page.wait_for_load_state()
        await page.locator("[data-chart]:not([data-drawn])").first.wait_for(state="detached")
        await page.evaluate("document.querySelectorAll('details').forEach((fold) => { fold.open = true })")
        for name, width in WIDTHS.items():
            await page.set_viewport_size({"width": width, "height": 800})
            # A chart takes its new width a moment later.
            fits = partial(page.evaluate, f"document.documentElement.scrollWidth <= {width}")
            with suppress(TimeoutError):
                await until(fits, 30)
            assert await fits(), f"{page.url} on a {name}"
        assert await page.locator("main script, main img:not(.analyst-chart)").count() == 0
        assert await page.evaluate("window.broken") is None
        assert not self.complaints
        assert all(url.startswith(f"{self.url}/") for url in self.requests)
        return await page.inner_text("main")
