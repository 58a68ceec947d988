// The panel beside the picture: a list of nodes, or the leaves to edit.

const MOST_LISTED = 200;
const byId = (id) => document.getElementById(id);

// Users' text only ever goes in as text.
function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function openPanel(which) {
  byId("panel").hidden = !which;
  for (const id of ["listing", "live"]) byId(id).hidden = id !== which;
  byId("edit").ariaExpanded = which === "live";
}

// Nodes, with those of their numbers that the steps so far have come to.
class Listing {
  constructor(player) {
    Object.assign(this, { player, data: player.data, heading: "", nodes: [] });
  }

  search(text) {
    const { names } = this.data;
    const wanted = text.trim().toLowerCase();
    const found = [...names.keys()].filter((i) => names[i].toLowerCase().includes(wanted));
    found.sort((i, j) => names[i].length - names[j].length);
    this.open(`${found.length} found`, found);
    if (!wanted) openPanel(null);
  }

  openBox(b) {
    const held = [...this.data.boxOf.keys()].filter((i) => this.data.boxOf[i] === b);
    this.open(held.length > 1 ? `${held.length} nodes in this box` : "This node", held);
  }

  open(heading, nodes) {
    Object.assign(this, { heading, nodes });
    openPanel("listing");
    this.draw();
  }

  draw() {
    const { data, numbers, at } = this.player;
    const more = this.nodes.length > MOST_LISTED ? `; search to see past ${MOST_LISTED}` : "";
    byId("listing").replaceChildren(this.heading + more);
    for (const i of this.nodes.slice(0, MOST_LISTED)) {
      let textContent = data.names[i];
      if (at >= data.computed[i]) textContent += ` = ${written(numbers[data.firstValue + i], false, 8)}`;
      if (at >= data.reached[i]) textContent += `, grad ${written(numbers[data.firstGrad + i], true, 8)}`;
      add(byId("listing"), "button", { textContent, onclick: () => this.player.visit(data.boxOf[i]) });
    }
  }
}

// Editing the leaves, nudging them, and gradient descent on those that are ticked.
class Editor {
  constructor(player) {
    const { data } = player;
    Object.assign(this, { player, data, losses: [], rows: [] });
    byId("controls").hidden = !data.program;
    byId("notice").textContent = data.program ? "" : `The values cannot be changed: ${data.whyStill}.`;
    if (!data.program) return;
    this.start = data.program.leaves.map((i) => player.numbers[data.firstValue + i]);
    this.leaves = [...this.start];
    byId("nudge").onclick = ({ target }) => {
      target.ariaPressed = target.ariaPressed !== "true";
      this.draw();
    };
    byId("reset").onclick = () => this.set([...this.start], []);
    byId("descend").onclick = () => this.descend();
  }

  open() {
    openPanel("live");
    if (!this.data.program) return;
    if (!this.rows.length) this.rows = this.data.program.leaves.map((i, k) => this.addRow(i, k));
    this.draw();
  }

  addRow(i, k) {
    const [name, start] = [this.data.names[i], this.start[k]];
    const row = add(byId("leaves"), "div", { className: "leaf" });
    const label = add(row, "label");
    const chosen = add(label, "input", { type: "checkbox", checked: true, title: "Descend on it" });
    label.append(` ${name} `);
    const reach = Math.max(3, Math.abs(start));
    const oninput = ({ target }) => {
      if (Number.isFinite(target.valueAsNumber)) this.set(this.leaves.with(k, target.valueAsNumber), []);
    };
    const typed = add(row, "input", { type: "number", step: "any", ariaLabel: name, oninput });
    const limits = { min: start - reach, max: start + reach, step: reach / 100 };
    const dragged = add(row, "input", { type: "range", ...limits, ariaLabel: `Drag ${name}`, oninput });
    return { i, chosen, typed, dragged, output: add(row, "output") };
  }

  loss(numbers) {
    return total(this.data.roots.map((i) => numbers[this.data.firstValue + i]));
  }

  set(leaves, losses) {
    Object.assign(this, { leaves, losses });
    this.player.renumber(run(this.data.program, leaves));
    this.draw();
  }

  descend() {
    const [rate, strides] = ["rate", "strides"].map((id) => byId(id).valueAsNumber);
    let [leaves, numbers] = [this.leaves, this.player.numbers];
    const losses = this.losses.length ? this.losses : [this.loss(numbers)];
    for (let stride = 0; stride < Math.min(strides, 1000); stride++) {
      const moved = this.rows.map(({ i, chosen }, k) =>
        chosen.checked ? leaves[k] - rate * numbers[this.data.firstGrad + i] : leaves[k]);
      if (!moved.every(Number.isFinite)) break;
      leaves = moved;
      numbers = run(this.data.program, leaves);
      losses.push(this.loss(numbers));
    }
    this.set(leaves, losses);
  }

  nudged(k) {
    const x = this.leaves[k];
    const at = (to) => this.loss(run(this.data.program, this.leaves.with(k, to)));
    // A step in proportion to a tiny x may be lost in the rounding of the loss.
    const isLost = Math.abs(at(x * (1 + 1e-5)) - at(x)) <= 1e-8 * Math.abs(at(x));
    const step = 1e-5 * (isLost ? Math.max(Math.abs(x), 1) : Math.abs(x));
    return (at(x + step) - at(x - step)) / (2 * step);
  }

  draw() {
    const { numbers } = this.player;
    const loss = this.loss(numbers);
    const why = this.losses.length ? " Try a lower rate." : " Some op has no value here.";
    const trouble = numbers.every(Number.isFinite) ? "" : why;
    const after = this.losses.length ? ` after ${this.losses.length - 1} steps` : "";
    byId("notice").textContent = `${this.data.loss} = ${written(loss, false, 6)}${after}.${trouble}`;
    const isNudging = byId("nudge").ariaPressed === "true";
    this.rows.forEach(({ i, typed, dragged, output }, k) => {
      for (const input of [typed, dragged]) {
        if (input !== document.activeElement) input.value = Number(this.leaves[k].toPrecision(6));
      }
      output.value = `grad ${written(numbers[this.data.firstGrad + i], true, 6)}`;
      if (isNudging && k < MOST_LISTED) output.value += `, nudged ${written(this.nudged(k), true, 6)}`;
    });
    const losses = this.losses.filter(Number.isFinite);
    const [low, high] = [Math.min(...losses), Math.max(...losses)];
    const point = (y, k) => [(k * 300) / (losses.length - 1 || 1), 57 - (54 * (y - low)) / (high - low || 1)];
    byId("losses").setAttribute("points", losses.map(point).join(" "));
    byId("curve").style.display = losses.length ? "" : "none";
  }
}
