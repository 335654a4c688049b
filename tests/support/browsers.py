"""A page in each browser, on which no script fails and nothing comes from another host."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import program

QUIET_CHROMIUM = ["background-networking", "component-update", "sync", "quic"]
QUIET_FIREFOX = {
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "datareporting.policy.dataSubmissionEnabled": False,
}


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        if request.param == "chromium":
            flags = [*(f"--disable-{name}" for name in QUIET_CHROMIUM), "--no-first-run"]
            executable = program("chromium", "chromium-browser")
            browser = playwright.chromium.launch(executable_path=executable, args=flags)
        else:  # This channel drives an ordinary Firefox, through WebDriver BiDi.
            browser = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=program("firefox-esr", "firefox"),
                firefox_user_prefs=QUIET_FIREFOX,
            )
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    page, faults, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: requests.append(request.url.removeprefix("blob:")))
    yield page
    page.close()
    assert not faults
    assert all(url.startswith("http://127.0.0.1:") for url in requests)
