"""The page in Chromium: on a phone, on a desktop and on paper."""

import base64
import json
import os
import shutil

import numpy as np
import pytest
from selenium import webdriver

from keras_pcs.report.compare.rows import Row
from keras_pcs.report.compare.subgroups import Membership

LONG = "<img src=x onerror=document.title='run'>" + "W" * 80
PHONE, DESKTOP, PAPER = 360, 1280, 700  # CSS pixels.
_PROBLEMS = """
const width = document.documentElement.clientWidth, all = s => [...document.querySelectorAll(s)];
const shown = e => e.getBoundingClientRect();
return {
  outside: all("p, dl, img, svg, h1, h2, td").filter(e => shown(e).right > width + 1).length,
  tiny: all("p, dd, td, th, b").filter(e => parseFloat(getComputedStyle(e).fontSize) < 12).length,
  broken: all("img").filter(e => !e.naturalWidth || shown(e).width < 150).length,
  squeezed: all("svg").filter(e => shown(e).width < 250).length,
  scrolls: document.documentElement.scrollWidth > width,
};
"""


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        missing = pytest.fail if os.environ.get("KERAS_PCS_NEEDS_BROWSER") else pytest.skip
        missing("needs Chromium and its chromedriver")
    options = webdriver.ChromeOptions()
    for argument in ["--headless=new", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"]:
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def requested(browser):
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    sent = (event for event in events if event["method"] == "Network.requestWillBeSent")
    return {event["params"]["request"]["url"] for event in sent}


def test_the_page_fits_every_width_and_fetches_nothing(browser, make_rows, compare, tmp_path):
    *rows, other = make_rows({"your model": 2, "greedy average": 1, "blend": 0.5, LONG: 0}, k=2)
    rows.append(Row(LONG, other.calibrated, other.calibrated, eligible=False))
    by = Membership(["2013-09", "2013-10"], np.arange(600) % 2, in_time=True)
    comparison = compare(rows, result=2, rivals=[LONG], by=by, class_names=["no", LONG], final=True)
    comparison.save_report(page := tmp_path / "page.html", title=LONG)
    requested(browser)

    for width, media in [(PHONE, "screen"), (DESKTOP, "screen"), (PAPER, "print")]:
        device = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width == PHONE}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", device)
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
        browser.get(page.as_uri())
        assert browser.title == LONG
        problems = browser.execute_script(_PROBLEMS)
        assert {kind: count for kind, count in problems.items() if count} == {}, width
        assert browser.find_element("tag name", "h1").rect["width"] <= width
        assert len(browser.find_elements("css selector", ".gains circle")) == 1
        browser.save_screenshot(str(tmp_path / f"{width}.png"))
    assert {url for url in requested(browser) if not url.startswith("data:")} == {page.as_uri()}
    assert 2 <= base64.b64decode(browser.print_page()).count(b"/Type /Page\n") <= 12
