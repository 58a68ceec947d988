"""The step-through page, in a real browser."""

import shutil

import pytest
from reference import AWKWARD_LABELS, awkward_graph, textbook_net

import nodegrad as ng
from nodegrad import Value

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(
    not BROWSER, reason="no Chromium on PATH, so the page is not tested"
)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda r: r.url.startswith("file:") or problems.append(r.url))
    yield page
    page.close()
    assert not problems


def visit(page, root, tmp_path):
    page.goto(ng.draw(root, tmp_path / "steps.html").path.as_uri())


def shown_grad(page, k):
    return float(page.text_content(f"#n{k}-grad").removeprefix("grad ").replace("−", "-"))


@pytest.mark.parametrize("passes", [1, 2])
def test_stepping_to_the_end_shows_every_grad(page, tmp_path, passes):
    cost = -textbook_net()([1, 0.5]).log()
    for _ in range(passes):
        cost.backward()
    visit(page, cost, tmp_path)
    assert page.text_content("#n0-grad") == ""
    for _ in range(int(page.get_attribute("#slider", "max")) - 1):
        page.keyboard.press("ArrowRight")
    for _ in range(2):  # the running sums must be right before the closing step, too
        for k, node in enumerate(ng.nodes(cost)):
            assert shown_grad(page, k) == float(f"{node.grad:.3g}")
        page.keyboard.press("ArrowRight")
    assert page.is_disabled("#next")
    page.keyboard.press("Home")
    assert page.text_content("#n0-grad") == ""


def test_the_controls(page, tmp_path):
    x = Value(3.0, label="x")
    page.clock.install()
    visit(page, x * x + x, tmp_path)
    page.click("#next")
    assert page.text_content("#lines") == "3 × 3 = 9"
    page.click("#back")
    page.click("#play")
    page.clock.run_for(2500)
    assert page.text_content("#count") == "3 / 6"
    page.fill("#slider", "5")
    assert shown_grad(page, 0) == 7 and page.text_content("#play") == "Play"
    assert "value 3.0" in page.text_content("#n0 > title")

    def where():
        return page.locator("#n0-shape").bounding_box()

    start = where()
    page.mouse.move(600, 400)
    page.mouse.down()
    page.mouse.move(700, 400)
    page.mouse.up()
    assert where()["x"] == pytest.approx(start["x"] + 100, abs=1)
    page.mouse.wheel(0, -100)
    width = "document.getElementById('n0-shape').getBoundingClientRect().width"
    page.wait_for_function(f"{width} > {start['width'] * 1.2}")
    page.click("#fit")
    assert where() == pytest.approx(start)


def test_labels_show_as_typed(page, tmp_path, back_end):
    visit(page, awkward_graph(), tmp_path)
    page.keyboard.press("End")
    for k, label in enumerate(AWKWARD_LABELS):
        assert page.text_content(f"#n{k}-value") == (f"{label} = 1" if label else "1")
    page.click("#back")
    assert "grad of <b>:" in page.text_content("#lines")
    assert page.locator("script").count() == 1


def test_a_folded_graph_embedded_as_in_a_notebook(page):
    y = x = Value(0.999, label="x")
    for _ in range(3000):
        y = y * x
    y.backward()
    page.set_content(ng.draw(y, steps=True)._repr_html_())
    frame = page.frames[1]
    frame.fill("#slider", frame.get_attribute("#slider", "max"))
    assert shown_grad(frame, 0) == float(f"{x.grad:.3g}")
