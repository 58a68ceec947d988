// Playing the steps, asking the quiz's questions, and the keys.

class Player {
  constructor(data) {
    Object.assign(this, { data, steps: data.steps, last: data.steps.length - 1, at: -1, undos: [] });
    Object.assign(this, { timer: null, question: null, right: 0, asked: 0 });
    this.view = new View(byId("stage"));
    this.boxes = [...document.querySelectorAll("#stage g.node[id^=n]")];
    this.listing = new Listing(this);
    this.useNumbers(data.numbers.map(Number));
  }

  useNumbers(numbers) {
    const { firstGrad, names, flows } = this.data;
    this.numbers = numbers;
    this.scale = largest(numbers.slice(firstGrad, firstGrad + names.length));
    this.widest = largest(flows.map((slot) => numbers[slot]));
  }

  renumber(numbers) {
    const { at } = this;
    this.moveTo(-1);
    this.useNumbers(numbers);
    this.moveTo(at);
    this.describe();
  }

  // An edit as plain changes: an element, an attribute or "text", and its new value.
  changes([id, what, value]) {
    const element = byId(id);
    if (!element) return [];
    const x = this.numbers[value] ?? 0;
    const [shape, head] = [byId(`${id}-shape`), byId(`${id}-head`)];
    if (what === "text") return [[element, what, render(value, this.numbers)], [element, "style", null]];
    if (what === "card") {
      const fill = tint(x, 0.06 + 0.38 * share(x, this.scale));
      return [[shape, "style", `fill:${fill};stroke:${tint(x, 1)}`]];
    }
    if (what === "arrow") {
      const [colour, width] = [tint(x, 0.8), 0.8 + 2 * share(x, this.widest) ** 2];
      const line = [shape, "style", `stroke:${colour};stroke-width:${width}`];
      return [line, [head, "style", `stroke:${colour};fill:${colour}`]];
    }
    if (what !== "verdict") return [[element, what, value]];
    const parts = [...element.querySelectorAll("[data-before]")];
    return parts.map((part) => [part, "style", value ? null : part.dataset.before]);
  }

  moveTo(target) {
    while (this.at < target) {
      const changes = this.steps[++this.at].edits.flatMap((edit) => this.changes(edit));
      this.undos.push(changes.map(change).reverse());
    }
    for (; this.at > target; this.at--) this.undos.pop().forEach(change);
  }

  // In a quiz, it stops short of the first step with a question left.
  show(wanted) {
    const target = Math.max(0, Math.min(this.last, wanted));
    const gate = this.steps.findIndex((step) => this.data.quiz && step.questions.length);
    const isGated = gate >= 0 && gate <= target;
    this.question = isGated ? this.steps[gate].questions[0] : null;
    this.moveTo(isGated ? gate - 1 : target);
    this.describe();
    if (isGated || this.at === this.last) this.pause();
    if (isGated) byId("answer").focus();
    this.visit(this.focus);
    try {
      history.replaceState(null, "", `#${this.at}`);
    } catch {
      // A notebook's frame has no address of its own.
    }
  }

  get focus() {
    return this.question ? this.question[2] : this.steps[this.at].focus;
  }

  describe() {
    const { at, question } = this;
    const lines = question ? [] : this.steps[at].lines.map((line) => render(line, this.numbers));
    byId("title").textContent = question ? "Your turn" : this.steps[at].title;
    const isUndefined = at === this.last && this.numbers.some(Number.isNaN) && this.data.program;
    byId("lines").textContent = isUndefined ? "Some numbers have no value here." : lines.join("\n");
    byId("question").hidden = !question;
    byId("asked").textContent = question?.[0] ?? "";
    byId("score").textContent = this.asked ? `Score: ${this.right} of ${this.asked}` : "";
    byId("count").textContent = `${at} / ${this.last}`;
    byId("slider").value = at;
    byId("back").ariaDisabled = at === 0;
    byId("next").ariaDisabled = at === this.last;
    for (const box of this.boxes) {
      const isShown = (text) => text.getAttribute("opacity") !== "0" && !text.style.visibility;
      const words = [...box.querySelectorAll("text")].filter(isShown).map((text) => text.textContent);
      box.querySelector("title").textContent = words.join("\n") || "Not computed yet";
    }
    if (!byId("listing").hidden) this.listing.draw();
  }

  visit(b) {
    if (b < 0) return;
    for (const box of this.boxes) {
      byId(`${box.id}-ring`).setAttribute("opacity", Number(box.id === `n${b}`));
    }
    this.view.follow(byId(`n${b}-shape`));
  }

  answer(isSkipped) {
    const [words, slot] = this.question;
    const isRight = !isSkipped && mark(byId("answer").value, this.numbers[slot]);
    const truth = `${words} = ${written(this.numbers[slot])}`;
    const verdict = isRight ? "Right: " : isSkipped ? "" : "Not quite: ";
    byId("feedback").textContent = isRight === null ? "Type a number, such as −0.25 or 1/3." : verdict + truth;
    if (isRight === null) return;
    this.right += isRight;
    this.asked++;
    this.steps[this.at + 1].questions.shift();
    byId("answer").value = "";
    this.show(this.at + 1);
    if (!this.question) byId("next").focus();
  }

  go(target) {
    byId("feedback").textContent = "";
    this.pause();
    this.show(target);
  }

  pause() {
    clearTimeout(this.timer);
    this.timer = null;
    byId("play").textContent = "Play";
  }

  play() {
    byId("play").textContent = "Pause";
    this.timer = setTimeout(() => this.play(), 1600 / byId("speed").value);
    this.show(this.at === this.last ? 0 : this.at + 1);
  }

  toggle() {
    if (this.timer) this.pause();
    else this.play();
  }
}

// Makes one change, and returns the change that undoes it.
function change([element, what, value]) {
  const before = what === "text" ? element.textContent : element.getAttribute(what);
  if (what === "text") element.textContent = value;
  else if (value === null) element.removeAttribute(what);
  else element.setAttribute(what, value);
  return [element, what, before];
}

function connectButtons(player, editor) {
  const { view, listing } = player;
  const clicks = {
    back: () => player.go(player.at - 1),
    next: () => player.go(player.at + 1),
    play: () => player.toggle(),
    in: () => view.zoom(1.25),
    out: () => view.zoom(0.8),
    fit: () => view.fit(),
    edit: () => (byId("edit").ariaExpanded === "true" ? openPanel(null) : editor.open()),
    close: () => openPanel(null),
    check: () => player.answer(false),
    skip: () => player.answer(true),
  };
  for (const [id, onclick] of Object.entries(clicks)) byId(id).onclick = onclick;
  byId("slider").max = player.last;
  byId("slider").oninput = ({ target }) => player.go(Number(target.value));
  byId("search").oninput = ({ target }) => listing.search(target.value);
  for (const box of player.boxes) {
    const b = Number(box.id.slice(1));
    box.prepend(document.createElementNS(box.namespaceURI, "title"));
    box.setAttribute("tabindex", 0);
    box.setAttribute("role", "button");
    box.addEventListener("click", () => view.moved < 6 && listing.openBox(b));
    box.addEventListener("keydown", ({ key }) => key === "Enter" && listing.openBox(b));
    box.addEventListener("keyup", ({ key }) => key === "Tab" && player.visit(b));
  }
}

// What a key does. Those that the browser or the focused control needs are left alone.
function actionOf(player, { key, target, shiftKey, ctrlKey, altKey, metaKey }) {
  const { at, view, listing } = player;
  const press = (id) => () => byId(id).click();
  if (ctrlKey || altKey || metaKey) return null;
  const always = { PageUp: press("back"), PageDown: press("next"), Escape: press("close") };
  if (target.id === "answer") always.Enter = press("check");
  if (target.id === "search") always.Enter = () => player.visit(player.data.boxOf[listing.nodes[0]] ?? -1);
  if (always[key] || (target.matches("input, select") && target.id !== "slider")) return always[key];
  const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key];
  if (way && shiftKey) return () => view.pan(80 * way[0], 80 * way[1]);
  const step = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: player.last }[key];
  if (step !== undefined) return () => player.go(step);
  const button = { "+": "in", "=": "in", "-": "out", 0: "fit", " ": !target.matches("button") && "play" }[key];
  return key === "/" ? () => byId("search").focus() : button && press(button);
}

const player = new Player(JSON.parse(byId("data").textContent));
connectButtons(player, new Editor(player));
openPanel(null);
document.onkeydown = (event) => {
  const action = actionOf(player, event);
  if (!action) return;
  event.preventDefault();
  action();
};
window.onhashchange = () => player.go(Math.trunc(Number(location.hash.slice(1))) || 0);
window.onhashchange();
new ResizeObserver(() => {
  const ring = document.querySelector("[id$=-ring][opacity='1']");
  player.view.follow(ring);
}).observe(byId("stage"));
