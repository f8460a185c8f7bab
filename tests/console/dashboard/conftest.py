from contextlib import AsyncExitStack

import pytest

from tests.support.dashboard import Visitor, serving_dashboard


@pytest.fixture
async def site(endpoints):
    async with serving_dashboard() as client:
        yield client


@pytest.fixture
async def visitor(site, chromium):
    from playwright.async_api import async_playwright

    async with AsyncExitStack() as stack:
        playwright = await stack.enter_async_context(async_playwright())
        browser = await stack.enter_async_context(await playwright.chromium.launch(executable_path=chromium))
        visitor = Visitor(await browser.new_page(timezone_id="Asia/Tokyo"), str(site.base_url))
        yield visitor
