import csv
import io
import re
import shutil
from pathlib import Path
from urllib.parse import parse_qs

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import cbir_tasks as cbir
from tests.conftest import program
from tests.support.scenes import write_catalog
from tests.support.servers import signed_in_minio
from tests.web.test_api import HOSTILE, RECIPES, reindex, serving, small_store, write_collection

HAND_OVER = """([kind, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], `${kind}.jpg`));
  dispatchEvent(Object.assign(new Event(kind), {dataTransfer: data, clipboardData: data}));
}"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_collection(tmp_path_factory.mktemp("page"))


@pytest.fixture(scope="module")
def site(root):
    with serving(root / "store") as site:
        yield site


def shown(page):
    expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")
    return page.locator(".card").evaluate_all("cards => cards.map(card => card.dataset.path)")


def state(page):
    return parse_qs(page.evaluate("location.search.slice(1)"))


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
    expect(page.get_by_label("Page", exact=True)).to_have_value("2")


def test_filters_and_their_errors(page, site):
    page.goto(site.url)
    page.get_by_label("Open the folder cat").click()
    assert len(shown(page)) == 21
    page.click("#show-filters")
    page.fill("[name=glob]", "1.JP; 02*")
    page.keyboard.press("Enter")
    assert shown(page) == ["cat/01.jpg", "cat/02.jpg", "cat/11.jpg"]
    page.fill("[name=where]", "path ~ 0 and width > 1")
    page.keyboard.press("Enter")
    assert shown(page) == ["cat/01.jpg", "cat/02.jpg"]
    page.fill("[name=where]", "widht > 1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'width'?")
    page.get_by_label("Remove the filter widht").click()
    assert len(shown(page)) == 3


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


def test_cropping_and_marking_by_pointer_and_keyboard(page, site):
    page.goto(f"{site.url}?id=cat/00.jpg")
    shown(page)
    expect(page.locator("#example")).to_have_js_property("naturalWidth", 288)
    box = page.locator("#frame").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(1, 1)
    page.mouse.up()
    assert shown(page) == site("api/search", id="cat/00.jpg", crop=state(page)["crop"], k=60).paths
    assert crop_of(page) == [0, 0, 0.5, 0.5]
    page.focus("#crop")
    for key in ("Enter", "ArrowRight", "Shift+ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert crop_of(page) == [0.05, 0, 0.55, 0.55]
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
    page.check("#nearby")
    shown(page)
    page.click(".card .good")
    page.click("#show-filters")
    assert len(shown(page)) == 1
    expect(page.locator("#example-name")).to_have_text(f"odd/<b>/{HOSTILE[0]}")
    assert page.locator("b, [onerror]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator(".name").evaluate_all(
        "all => all.every(n => n.scrollWidth <= n.clientWidth)"
    )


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
        page.get_by_text("Show the latest").click()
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


def drag(page, start, stop):
    """Between two places, given as fractions of the query's picture."""
    box = page.locator("#frame").bounding_box()
    start, stop = (
        (box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in (start, stop)
    )
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*stop, steps=2)
    page.mouse.up()


def crop_of(page):
    return pytest.approx([float(side) for side in state(page)["crop"][0].split(",")], abs=0.01)


def test_a_crop_is_moved_resized_and_cancelled(page, site):
    page.goto(f"{site.url}?id=cat/00.jpg&crop=0.2,0.2,0.6,0.6")
    shown(page)
    expect(page.locator("#example")).to_have_js_property("naturalWidth", 288)
    drag(page, (0.4, 0.4), (0.5, 0.9))
    assert crop_of(page) == [0.3, 0.6, 0.7, 1]
    shown(page)
    drag(page, (0.305, 0.605), (0.105, 0.505))
    assert crop_of(page) == [0.1, 0.5, 0.7, 1]
    shown(page)
    before = state(page), page.locator("#box").bounding_box()
    page.click("#crop")
    drag(page, (0.4, 0.75), (0.6, 0.3))
    assert page.locator("#box").bounding_box() != before[1]
    page.click("#cancel-crop")
    assert (state(page), page.locator("#box").bounding_box()) == before


def test_a_double_click_counts_once(page, site):
    def twice(selector):
        box = page.locator(selector).nth(1).bounding_box()
        for _ in range(2):
            page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            shown(page)

    # The new results arrive between the two clicks, however long a busy machine takes for that.
    page.add_init_script("Object.defineProperty(Event.prototype, 'timeStamp', {value: 0})")
    page.goto(f"{site.url}?id=cat/00.jpg&k=4")
    chosen = shown(page)[1]
    twice(".card .good")
    assert state(page)["id"] == ["cat/00.jpg", chosen]
    page.goto(f"{site.url}?id=cat/00.jpg&k=4")
    shown(page)
    twice(".card a")
    assert state(page)["id"] == [chosen]


def test_browsing_a_folder_narrows_no_search_unless_asked(page, site, root):
    page.goto(site.url)
    page.get_by_label("Open the folder odd").click()
    page.get_by_label("Open the folder odd/<b>").click()
    expect(page.locator("#trail > *")).to_have_text(["All images", "odd", "<b>"])
    page.set_input_files("#file", root / "photos/cat/03.jpg")
    expect(page.locator("#status")).to_have_text("60 nearest images")
    page.get_by_label("Only in <b>").check()
    assert len(shown(page)) == 3
    page.click("#close")
    page.locator("#trail").get_by_text("All images").click()
    assert len(shown(page)) == 60 and not state(page)


def test_moving_about(page, site):
    page.goto(f"{site.url}?page=99")
    assert shown(page) == site("api/images", offset=120).paths and state(page) == {"page": ["3"]}
    page.get_by_label("Page", exact=True).focus()
    for key in ("Control+a", "2", "Enter"):
        page.keyboard.press(key)
    assert (listed := shown(page)) == site("api/images", offset=60).paths
    page.focus(".card a")
    for key in ("Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.locator("#previous")).to_be_focused()

    (link := page.locator(".card a").nth(50)).scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    link.click()
    assert shown(page) != listed and page.evaluate("scrollY") == 0
    page.click("#more")
    assert len(shown(page)) == 120
    expect(page.locator(".card a").nth(60)).to_be_focused()
    page.evaluate("history.back()")
    expect(link).to_be_focused()
    assert shown(page) == listed and page.evaluate("scrollY") == pytest.approx(scrolled, abs=2)


def test_every_folder_can_be_reached(page, tmp_path):
    cbir.import_vectors(np.eye(1100, 2), tmp_path, [f"{n:04}/a" for n in range(1100)], "v")
    with serving(tmp_path) as site:
        page.goto(site.url)
        page.get_by_text("More folders").click()
        page.get_by_text("More folders").click()
        page.get_by_label("Open the folder 1099").click()
        assert shown(page) == ["1099/a"]


def saved_list(page):
    if page.context.browser.browser_type.name == "chromium":
        with page.expect_download() as saving:
            page.click("#save")
        return saving.value.path().read_text("utf-8-sig")
    # Playwright hears of no download in an ordinary Firefox.
    page.evaluate("() => { URL.createObjectURL = (file) => { window.saved = file; return '' } }")
    page.evaluate("() => { HTMLAnchorElement.prototype.click = () => {} }")
    page.click("#save")
    return page.evaluate("saved.text()")


def test_the_large_view_and_the_saved_list(page, tmp_path):
    store, exif = small_store(tmp_path), Image.Exif()
    exif[0x0110], exif.get_ifd(0x8769)[0x9003] = "Pixel 9", "2026:05:01 10:20:30"
    Image.new("RGB", (2400, 1600), "red").save(tmp_path / "photos/=é, 1.jpg", exif=exif)
    reindex(tmp_path)
    with serving(store) as site:
        page.goto(f"{site.url}?id=red.png")
        results, address = shown(page), page.url
        page.focus(".card a")
        page.keyboard.press("Space")
        expect(page.locator("#large")).to_have_js_property("naturalWidth", 2048)
        for fact in ("Pixel 9", "2026-05-01 10:20:30", "2400 × 1600"):  # noqa: RUF001
            expect(page.locator("#facts")).to_contain_text(fact)
        page.keyboard.press("ArrowRight")
        expect(page.locator("#viewed-path")).to_have_text(results[1])
        page.click("#copy")
        expect(page.locator("#copy")).to_have_text("Copied")
        page.keyboard.press("Escape")
        expect(page.locator(".card a").nth(1)).to_be_focused()
        assert (shown(page), page.url) == (results, address)

        rows = list(csv.DictReader(saved_list(page).splitlines()))
        assert [row["path"] for row in rows] == ["'=é, 1.jpg", *results[1:]]
        assert (rows[0]["rank"], rows[0]["camera"]) == ("1", "Pixel 9")
        page.click("#show-filters")
        page.focus("[name=folder]")
        page.keyboard.press("Control+v")
        expect(page.locator("[name=folder]")).to_have_value(results[1])


def test_a_search_outlives_a_new_index(page, tmp_path):
    with serving(small_store(tmp_path)) as site:
        page.goto(f"{site.url}?id=red.png&id=green.png&unlike_id=blue.png")
        expect(page.locator("#example")).to_have_js_property("naturalWidth", 64)
        (tmp_path / "photos/green.png").rename(tmp_path / "photos/moved.png")
        Image.new("RGB", (99, 48), "maroon").save(tmp_path / "photos/red.png")
        reindex(tmp_path)
        site.follower.refresh()
        page.select_option("#recipe", RECIPES[0])
        assert shown(page) == ["moved.png"]
        expect(page.locator("#note")).to_contain_text("no longer in the store: green.png")
        assert (state(page)["id"], state(page)["unlike_id"]) == (["red.png"], ["blue.png"])
        expect(page.locator("#example")).to_have_js_property("naturalWidth", 99)


def test_no_work_is_lost(page, site, root, tmp_path):
    page.goto(site.url)
    page.set_input_files("#file", file := shutil.copy(root / "photos/cat/03.jpg", tmp_path))
    expect(page.locator("#status")).to_have_text("60 nearest images")
    Path(file).unlink()
    for place in range(3):
        shown(page)
        page.locator(".card .good").nth(place).click()
    results, marks = shown(page), state(page)["id"]
    assert len(results) == 60
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("no longer has your image")
    page.set_input_files("#file", root / "photos/cat/03.jpg")
    expect(page.get_by_role("alert")).to_be_hidden()
    assert (shown(page), state(page)["id"]) == (results, marks)

    page.evaluate("() => { window.online = fetch; fetch = () => Promise.reject(new TypeError()) }")
    page.locator("#good button").evaluate_all("marks => marks.slice(0, 2).forEach(m => m.click())")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.evaluate("() => { fetch = online; document.querySelector('#error button').click() }")
    assert len(shown(page)) == 60 and state(page)["id"] == marks[2:]


def test_what_happens_is_told_far_down_the_page(page, site):
    page.goto(f"{site.url}?id=cat/00.jpg")
    last = shown(page)[-1]
    page.evaluate("() => { fetch = () => new Promise(() => {}) }")
    page.locator(".card .bad").last.click()
    assert page.evaluate("scrollY") > 500
    expect(page.locator("#note")).to_contain_text(f"Less like {last.rpartition('/')[2]}")
    for notice in ("#note", "#busy"):
        expect(page.locator(notice)).to_be_visible()
        expect(page.locator(notice)).to_be_in_viewport()
    page.get_by_text("Undo").click()
    assert state(page) == {"id": ["cat/00.jpg"]}


@pytest.fixture(scope="module")
def bucket(root, tmp_path_factory):
    """The address of a store on S3, whose source is there too."""
    with signed_in_minio(tmp_path_factory.mktemp("s3"), program("minio")) as server:
        server.fs.mkdir("all")
        for name in ("cat", "odd"):
            server.fs.put(str(root / "photos" / name), f"all/photos/{name}", recursive=True)
        cbir.index(server.url("all/photos"), server.url("all/store"), RECIPES, workers=0)
        yield server.url("all/store")


def test_a_store_on_s3(page, bucket):
    with serving(bucket) as site:
        page.goto(f"{site.url}?in=odd")
        assert len(shown(page)) == 3
        for image in page.locator(".card img").all():
            expect(image).to_have_js_property("naturalWidth", 288)
        page.click(".card a")
        query = {"id": f"odd/<b>/{HOSTILE[0]}", "k": 60}
        assert shown(page) == site("api/search", **query).paths
        expect(page.locator("#example")).to_have_js_property("naturalWidth", 288)
        drag(page, (0.5, 0.5), (0.1, 0.1))
        assert shown(page) == site("api/search", **query, crop=state(page)["crop"]).paths
        page.click(".card .enlarge")
        expect(page.locator("#large")).to_have_attribute("src", re.compile("side=2048"))
