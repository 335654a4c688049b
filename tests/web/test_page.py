import io
from urllib.parse import parse_qs, urlsplit

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.conftest import program
from tests.support.scenes import write_catalog
from tests.web.test_api import HOSTILE, RECIPES, reindex, serving, small_store, write_collection

HAND_OVER = """([kind, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], `${kind}.jpg`));
  dispatchEvent(kind == "drop" ? new DragEvent(kind, {dataTransfer: data})
                               : new ClipboardEvent(kind, {clipboardData: data}));
}"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_collection(tmp_path_factory.mktemp("page"))


@pytest.fixture(scope="module")
def site(root):
    with serving(root / "store") as site:
        yield site


@pytest.fixture(scope="module")
def browser():
    quiet = ["background-networking", "component-update", "sync", "quic"]
    flags = [*(f"--disable-{name}" for name in quiet), "--no-first-run"]
    executable = program("chromium", "chromium-browser")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=flags)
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


def shown(page):
    expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")
    return page.locator(".card").evaluate_all("cards => cards.map(card => card.dataset.path)")


def state(page):
    return parse_qs(urlsplit(page.url).query)


def test_browse_search_refine_and_go_back(page, site):
    page.goto(site.url)
    page.click("#next")
    assert shown(page) == site("api/images", offset=60).paths
    page.click(".card a")
    query = {"id": ["cat/18.jpg"], "k": 60}
    first = shown(page)
    assert first == site("api/search", **query).paths
    page.click(".card .good")
    bad = shown(page)[0]
    page.click(".card .bad")
    page.select_option("#recipe", RECIPES[1])
    shown(page)
    page.check("#rerank")
    query |= {"id": ["cat/18.jpg", first[0]], "unlike_id": bad}
    assert shown(page) == site("api/search", **query, recipe=RECIPES[1], rerank=True).paths
    page.click("#bad button")
    assert "unlike_id" not in state(page)
    page.evaluate("history.go(-6)")
    expect(page.locator("#position")).to_have_text("Page 2 of 3")


def test_filters_and_their_errors(page, site):
    page.goto(site.url)
    page.get_by_label("Open the folder cat").click()
    assert len(shown(page)) == 21
    page.click("#show-filters")
    page.fill("[name=glob]", "01*; 02*")
    page.keyboard.press("Enter")
    assert shown(page) == ["cat/01.jpg", "cat/02.jpg"]
    page.fill("[name=where]", "widht > 1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'width'?")
    page.get_by_label("Remove the filter widht").click()
    assert len(shown(page)) == 2


def test_drop_paste_and_pick(page, site, root):
    page.goto(site.url)
    for kind, path in {"drop": "cat/05.jpg", "paste": "coffee/05.jpg"}.items():
        page.evaluate(HAND_OVER, [kind, list((root / "photos" / path).read_bytes())])
        assert shown(page)[0] == path
    page.click(".card .good")
    assert "coffee/05.jpg" not in shown(page) and state(page).keys() == {"id", "upload"}
    tiff = io.BytesIO()
    Image.open(root / "photos/grass/01.jpg").save(tiff, "TIFF")
    page.set_input_files("#file", {"name": "a.tif", "mimeType": "", "buffer": tiff.getvalue()})
    expect(page.locator("#example-name")).to_have_text("a.tif")
    assert shown(page)[0] == "grass/01.jpg"
    expect(page.locator("#example")).to_have_js_property("naturalWidth", 288)
    page.evaluate(HAND_OVER, ["drop", list(b"a letter")])
    expect(page.get_by_role("alert")).to_contain_text("not an image")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("no longer has your image")


def test_cropping_and_marking_by_pointer_and_keyboard(page, site):
    page.goto(f"{site.url}?id=cat/00.jpg")
    shown(page)
    expect(page.locator("#example")).to_have_js_property("naturalWidth", 288)
    box = page.locator("#frame").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(1, 1)
    page.mouse.up()
    assert shown(page) == site("api/search", id="cat/00.jpg", crop="0,0,.5,.5", k=60).paths
    page.focus("#crop")
    for key in ("Enter", "ArrowRight", "Shift+ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert state(page)["crop"] == ["0.05,0,0.55,0.55"]
    second = shown(page)[1]
    page.focus(".card a")
    for key in ("ArrowRight", "-"):
        page.keyboard.press(key)
    assert second not in shown(page) and state(page)["unlike_id"] == [second]
    expect(page.locator(".card a").nth(1)).to_be_focused()


def test_hostile_names_are_text_and_fit_a_phone(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{site.url}?folder=odd")
    page.get_by_label("Open the folder odd/<b>").click()
    shown(page)
    assert page.locator(".card .name").all_text_contents() == HOSTILE
    for image in page.locator(".card img").all():
        expect(image).to_have_js_property("naturalWidth", 288)
    page.click(".card a")
    shown(page)
    page.click(".card .good")
    page.click("#show-filters")
    assert len(shown(page)) == 1
    expect(page.locator("#example-name")).to_have_text(f"odd/<b>/{HOSTILE[0]}")
    assert page.locator("b, [onerror]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_signing_in_a_new_snapshot_and_an_offline_source(page, tmp_path):
    page.clock.install()
    with serving(small_store(tmp_path), "secret") as site:
        page.goto(f"{site.url}?token=secret")
        assert len(shown(page)) == 3 and page.url == site.url
        Image.new("RGB", (64, 48), "white").save(tmp_path / "photos/white.png")
        reindex(tmp_path)
        (tmp_path / "photos/white.png").unlink()
        site.follower.refresh()
        page.clock.fast_forward(5000)
        page.click("#refresh")
        assert len(shown(page)) == 4
        expect(page.locator(".absent").last).to_be_visible()
        page.locator(".card a").last.click()
        assert len(shown(page)) == 3
        expect(page.locator("#crop")).to_be_disabled()
    page.click("#close")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_matches_are_outlined_and_a_stranger_is_not_found(page, tmp_path):
    with serving(write_catalog(tmp_path) / "store") as site:
        page.goto(site.url)
        page.set_input_files("#file", tmp_path / "stranger.jpg")
        expect(page.locator("#status")).to_have_text("Not found in the store")
        expect(page.locator(".verdict, .outline, .card .bad")).to_have_count(0)
        page.goto(f"{site.url}?id=1/detail.jpg&rerank=true")
        expect(page.locator("#status")).to_have_text("Found in 1 image")
        assert shown(page)[0] == "1/picture.jpg"
        card = page.locator(".verified .picture").bounding_box()
        drawn = page.locator(".outline polygon").last.bounding_box()
        assert (drawn["x"] - card["x"]) / card["width"] == pytest.approx(0.5, abs=0.08)
        assert drawn["height"] / card["height"] == pytest.approx(0.5, abs=0.15)

        page.set_input_files("#file", tmp_path / "queries/7/photo.jpg")
        page.select_option("#recipe", "standard")
        page.check("#keypoints")
        expect(page.locator(".verified")).to_have_attribute("data-path", "7/picture.jpg")
        assert shown(page)[0] == "7/picture.jpg"

        photo, options = tmp_path / "queries/7/photo.jpg", {"k": 1, "crop": "0.1,0.1,0.7,0.9"}
        (hit,) = site("api/search", photo.read_bytes(), **options).json["results"]
        (row,) = site.follower.store.query(photo, **options).drop_columns("query").to_pylist()
        assert row["verified"] and {name: hit[name] for name in row} == row
