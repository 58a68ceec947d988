"""The step-through page, in a real browser."""

import math
import random
import shutil

import pytest
from reference import AWKWARD_LABELS, OPS, awkward_graph, points, random_graph, textbook_net

import nodegrad as ng
from nodegrad import Value
from nodegrad.engine.apply import apply
from nodegrad.engine.node import operands

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(
    not BROWSER, reason="no Chromium on PATH, so the page is not tested"
)
LAPTOP = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}


class Student:
    """Uses a page by "mouse", "touch" or "keyboard", or by mouse in a "notebook"."""

    def __init__(self, page, way, folder):
        self.page, self.way, self.folder = page, way, folder

    def open(self, subject, **options):
        picture = ng.draw(subject, self.folder / "steps.html", **options)
        self.frame = self.page
        if self.way == "notebook":
            cell = picture._repr_html_()
            self.page.set_content(f'<div style="width:900px;height:3000px">{cell}</div>')
            self.frame = self.page.frames[1]
            self.frame.wait_for_function("innerWidth && new Promise(requestAnimationFrame)")
        else:
            self.page.goto(picture.path.as_uri())

    def reach(self, selector):
        for _ in range(200):
            if self.frame.evaluate("s => document.activeElement.matches(s)", selector):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab never comes to {selector}")

    def press(self, selector):
        if self.way == "keyboard":
            self.reach(selector)
            self.page.keyboard.press("Enter")
        else:
            (self.frame.tap if self.way == "touch" else self.frame.click)(selector)

    def type(self, selector, text):
        if self.way == "keyboard":
            self.reach(selector)
            self.page.keyboard.press("Control+a")
            self.page.keyboard.type(text)
        else:
            self.frame.fill(selector, text)

    def reads(self, selector):
        return self.frame.text_content(selector)

    def steps(self):
        yield
        while self.frame.get_attribute("#next", "aria-disabled") != "true":
            self.press("#next")
            yield

    def place(self, selector):
        return self.frame.locator(selector).bounding_box()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=["--disable-quic"])


@pytest.fixture
def student(browser, tmp_path, request):
    way, problems = getattr(request, "param", "mouse"), []
    page = browser.new_page(offline=True, **(PHONE if way == "touch" else LAPTOP))
    page.set_default_timeout(10_000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))
    yield Student(page, way, tmp_path)
    page.close()
    assert not problems


every_way = pytest.mark.parametrize(
    "student", ["mouse", "touch", "keyboard", "notebook"], indirect=True
)


def parabola():
    x = Value(3.0, label="x")
    return x * x + x


def failed_check():
    softplus = ng.define_op("softplus", lambda z: math.log1p(math.exp(z)), lambda z: -ng.sigmoid(z))
    return ng.gradcheck(lambda w, x, y: (softplus(w * x) - y) ** 2, 0.5, 3.0, 1.0)


def long_chain(length=3000):
    y = x = Value(0.9999, label="x")
    for k in range(length):
        y = y * x
        y.label = f"y{k}"
    return y


IN_VIEW = """() => {
  const within = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1
    && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
  const [stage, caption] = ["stage", "caption"].map((id) => document.getElementById(id));
  const screen = { left: 0, top: 0, right: innerWidth, bottom: innerHeight };
  const texts = [...document.querySelector("[id$=-ring][opacity='1']").parentNode
    .querySelectorAll("text")];
  return {
    size: Math.min(...texts.map((t) => t.getAttribute("font-size") * t.getScreenCTM().a)),
    node: texts.every((t) => within(t.getBoundingClientRect(), stage.getBoundingClientRect())),
    rest: [stage, caption].every((part) => within(part.getBoundingClientRect(), screen))
      && caption.scrollHeight <= caption.clientHeight,
  };
}"""


@every_way
@pytest.mark.parametrize("subject", [lambda: -textbook_net()([1, 0.5]).log(), failed_check])
def test_at_every_step_the_active_node_and_the_caption_can_be_read(student, subject):
    student.open(subject())
    for _ in student.steps():
        seen = student.frame.evaluate(IN_VIEW)
        assert seen["size"] >= 14 and seen["node"] and seen["rest"], student.reads("#count")


@every_way
def test_a_report_plays_out_and_stops_at_the_culprit(student):
    student.open(failed_check())
    culprit, titles = student.frame.get_by_text("CULPRIT", exact=True), []
    for _ in student.steps():
        titles.append(student.reads("#title"))
        if titles[-1] == "Forward":
            assert not culprit.is_visible() and "CULPRIT" not in student.reads("#n3 > title")
    assert titles[-2:] == ["Backward from softplus#3", "The error comes in at softplus#3"]
    assert culprit.is_visible() and "sign flipped" in student.reads("#lines")


@every_way
def test_the_chain_rule_in_symbols_and_numbers(student):
    student.open(parabola())
    said = [student.reads("#lines") for _ in student.steps()]
    assert "∂L/∂x += ∂L/∂multiply#1 · ∂multiply#1/∂x = ∂L/∂multiply#1 · x = 1 × 3 = 3" in said[5]
    assert "running sum: 4 + 3 = 7" in said[5] and student.reads("#n0-grad") == "grad +7"


@every_way
def test_search_and_boxes_reach_folded_nodes(student):
    student.open(long_chain())
    student.type("#search", "Y1500")
    student.press("#listing button")
    assert student.reads("#listing button") == "y1500"
    box = student.frame.evaluate("document.querySelector('[id$=-ring][opacity=\"1\"]').id")
    student.press("#close")
    student.press(f"#{box.removesuffix('-ring')}")
    assert "nodes in this box" in student.reads("#listing")


@every_way
def test_zooming_by_button(student):
    student.open(parabola())
    student.press("#fit")
    width = student.place("#n0-shape")["width"]
    student.press("#in")
    assert student.place("#n0-shape")["width"] == pytest.approx(1.25 * width, rel=0.02)


@every_way
def test_editing_nudging_descending_and_resetting(student):
    student.open(parabola())
    student.press("#edit")
    student.type(".leaf [type=number]", "2")
    student.press("#nudge")
    assert student.reads("#n0-value") == "x = 2"
    assert student.reads(".leaf output") == "grad +5, nudged +5"
    student.type("#rate", "0.25")
    student.type("#strides", "2")
    student.press("#descend")  # x goes to 0.75 and then to 0.125
    assert student.reads("#notice") == "L = 0.140625 after 2 steps."
    assert len(student.frame.get_attribute("#losses", "points").split()) == 3
    student.press("#reset")
    assert student.reads("#notice") == "L = 12."


@every_way
def test_the_quiz_asks_first_and_keeps_the_score(student):
    x = Value(3.0, label="x")
    student.open((x / 3).sin(), quiz=True)
    for _ in range(4):
        student.press("#next")
    assert student.reads("#asked") == "∂L/∂divide#1"
    assert "0.54" not in student.frame.inner_text("body")
    for answer, feedback in [("half", "Type a number"), ("0,54", "Right")]:
        student.type("#answer", answer)
        student.press("#check")
        assert student.reads("#feedback").startswith(feedback)
    student.press("#next")
    student.type("#answer", "−0.18")
    student.press("#check")
    assert student.reads("#feedback") == "Not quite: ∂L/∂x = 0.18"
    assert student.reads("#score") == "Score: 1 of 2"


def test_sensible_answers_are_right(student):
    student.open(parabola(), quiz=True)
    right = [["-0.12", -0.125], ["−.13", -0.125], ["1,200", 1200], ["1/3", 0.3333], ["0", 0]]
    wrong = [["0.1", 0.125], ["1", -1], ["0,120", 120], ["0", 1e-5], ["5", math.inf]]
    marks = student.page.evaluate("cases => cases.map((pair) => mark(...pair))", right + wrong)
    assert marks == [True] * len(right) + [False] * len(wrong)


def test_a_tiny_value_can_be_nudged(student):
    student.open((Value(1e-12) + 1) ** 2 + Value(1e-9).log())
    student.press("#edit")
    student.press("#nudge")
    shown = student.page.locator(".leaf output").all_text_contents()
    assert shown == ["grad +2, nudged +2", "grad +1e9, nudged +1e9"]


def test_the_mouse_pans_zooms_and_drags_a_value(student):
    student.open(parabola())
    mouse, start = student.page.mouse, student.place("#n0-shape")
    mouse.move(600, 600)
    mouse.down()
    mouse.move(700, 600)
    mouse.up()
    assert student.place("#n0-shape")["x"] == pytest.approx(start["x"] + 100, abs=1)
    mouse.wheel(0, -100)
    width = "document.getElementById('n0-shape').getBoundingClientRect().width"
    student.page.wait_for_function(f"{width} > {start['width'] * 1.2}")
    student.press("#edit")
    student.page.click(".leaf [type=range]", position={"x": 1, "y": 5})
    assert student.reads("#n0-value") == "x = 0"


@pytest.mark.parametrize("student", ["touch"], indirect=True)
def test_two_fingers_zoom(student):
    student.open(parabola())
    width = student.place("#n0-shape")["width"]
    screen = student.page.context.new_cdp_session(student.page)
    for kind, right in (("touchStart", 200), ("touchMove", 250), ("touchMove", 300)):
        fingers = [{"x": 100, "y": 500, "id": 0}, {"x": right, "y": 500, "id": 1}]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert student.place("#n0-shape")["width"] == pytest.approx(2 * width, rel=0.05)


def test_keys_playing_and_the_address(student):
    page = student.page
    page.clock.install()
    student.open(parabola())
    for key in ("PageDown", "PageDown", "PageUp", "Control+ArrowRight", "Alt+End"):
        page.keyboard.press(key)
    page.reload()
    assert student.reads("#count") == "1 / 6"
    left = student.place("#n0-shape")["x"]
    page.keyboard.press("Shift+ArrowLeft")
    assert student.place("#n0-shape")["x"] == pytest.approx(left + 80, abs=1)
    page.clock.pause_at(4e9)
    page.select_option("#speed", "4")
    page.click("#play")
    page.clock.run_for(900)
    assert student.reads("#count") == "4 / 6"


@pytest.mark.parametrize("student", ["notebook"], indirect=True)
def test_in_a_notebook_the_wheel_scrolls_the_notebook(student):
    student.open(parabola(), steps=True)
    student.frame.hover("#stage")
    student.page.mouse.wheel(0, 200)
    student.page.wait_for_function("scrollY > 100")


def test_tooltips_agree_with_the_cards(student):
    student.open(parabola())
    assert student.reads("#n0 > title") == "x = 3"
    assert student.reads("#n1 > title") == "Not computed yet"
    student.page.keyboard.press("End")
    assert student.reads("#n0 > title") == "x = 3\ngrad +7"


def with_closure():
    out = Value(1.0, (Value(1.0),), "mine")
    out._backward = lambda: None
    return out


@pytest.mark.parametrize(
    ("build", "why"),
    [
        (with_closure, "closure"),
        (lambda: ng.define_op("sine", math.sin, math.cos)(Value(1.0)), "math"),
        (lambda: long_chain(100_000), "too large"),
    ],
)
def test_a_page_that_cannot_be_live_says_why_and_still_steps(student, build, why):
    student.open(build())
    student.press("#edit")
    student.press("#next")
    assert why in student.reads("#notice") and student.reads("#title") == "Forward"


def assert_live_as_in_python(student, root, point):
    """Type the point into the page, and make the same graph at that point in Python."""
    student.open(root)
    student.press("#edit")
    nodes, numbers, again = ng.nodes(root), iter(point), {}
    for node in nodes:
        inputs = [again.get(x, number) for x, number in zip(*operands(node), strict=True)]
        again[node] = apply(node._operation, inputs) if inputs else Value(next(numbers))
    again[root].backward()
    shown = student.page.evaluate(
        """(point) => {
          document.querySelectorAll(".leaf [type=number]").forEach((input, k) => {
            input.value = point[k];
            input.dispatchEvent(new Event("input"));
          });
          const { firstValue, firstGrad, names } = player.data;
          return [firstValue, firstGrad].flatMap((k) => player.numbers.slice(k, k + names.length));
        }""",
        point,
    )
    expected = [getattr(again[node], field) for field in ("data", "grad") for node in nodes]
    assert shown == pytest.approx(expected, rel=1e-12, abs=1e-14)


def test_after_an_edit_every_op_has_pythons_numbers(student):
    for op in OPS:
        there = points(op, (0.003, 0.3, 0.7, 1.9, 6.1), most=8)
        uses = [apply(op, list(map(Value, there[0]))) for _ in there]
        assert_live_as_in_python(student, ng.sum(uses), [x for point in there for x in point])


def test_after_an_edit_random_graphs_have_pythons_numbers(student):
    for rng in map(random.Random, range(15)):
        root = random_graph(rng, [Value(rng.uniform(-2, 2)) for _ in range(4)], 30)
        point = [x.data * (1 + 1e-6) for x in ng.nodes(root) if not x._prev]
        assert_live_as_in_python(student, root, point)


def test_labels_show_as_typed(student, back_end):
    with ng.group("</script><img src=x>"):
        student.open(awkward_graph())
    student.page.keyboard.press("End")
    student.press("#edit")
    for k, label in enumerate(AWKWARD_LABELS):
        assert student.reads(f"#n{k}-value") == f"{label or f'leaf#{k}'} = 1"
        assert label in student.reads("#leaves")
    student.type("#search", "<script>")
    assert student.reads("#listing button") == "</svg><script> = 1, grad +1"
    assert student.page.locator("script, img").count() == 2
