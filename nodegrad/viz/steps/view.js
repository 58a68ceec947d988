// Which part of the picture is on the stage. `scale` is in pixels for each of the picture's units.

const READABLE = 1.42; // the smallest text is 10 units high
const LEAST = 1.18; // and that on a card 12

class View {
  constructor(stage) {
    this.stage = stage;
    this.svg = stage.querySelector("svg");
    const { width, height } = this.svg.viewBox.baseVal;
    Object.assign(this, { width, height, x: width / 2, y: height / 2, scale: READABLE });
    this.pointers = new Map();
    stage.onpointerdown = (event) => {
      this.pointers.set(event.pointerId, event);
      this.moved = 0;
    };
    window.addEventListener("pointermove", (event) => this.drag(event));
    for (const end of ["pointerup", "pointercancel"]) {
      window.addEventListener(end, (event) => this.pointers.delete(event.pointerId));
    }
    stage.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  get fitting() {
    return Math.min(this.stage.clientWidth / this.width, this.stage.clientHeight / this.height, 2.5);
  }

  draw() {
    const [w, h] = [this.stage.clientWidth / this.scale, this.stage.clientHeight / this.scale];
    this.svg.setAttribute("viewBox", `${this.x - w / 2} ${this.y - h / 2} ${w} ${h}`);
  }

  fit() {
    Object.assign(this, { x: this.width / 2, y: this.height / 2, scale: this.fitting, isZoomed: false });
    this.draw();
  }

  // Centres a box at a readable size, and shows no more blank than it must.
  follow(box) {
    const { clientWidth, clientHeight } = this.stage;
    if (!clientWidth || !clientHeight) return; // a notebook's frame starts with no size
    this.draw();
    const seen = box.getBoundingClientRect();
    const [x, y] = this.pointAt(seen.x + seen.width / 2, seen.y + seen.height / 2);
    const filling = this.scale * Math.min(clientWidth / seen.width, clientHeight / seen.height);
    const isWhole = this.fitting >= LEAST && !this.isZoomed;
    const wanted = isWhole ? this.fitting : Math.max(this.scale, READABLE, this.fitting);
    this.scale = Math.max(Math.min(wanted, filling), LEAST);
    const within = (centre, size, shown) =>
      shown >= size ? size / 2 : Math.max(shown / 2, Math.min(size - shown / 2, centre));
    this.x = within(x, this.width, clientWidth / this.scale);
    this.y = within(y, this.height, clientHeight / this.scale);
    this.draw();
  }

  pointAt(clientX, clientY) {
    const { x, y, width, height } = this.stage.getBoundingClientRect();
    const [across, down] = [clientX - x - width / 2, clientY - y - height / 2];
    return [this.x + across / this.scale, this.y + down / this.scale];
  }

  pan(across, down) {
    this.x += across / this.scale;
    this.y += down / this.scale;
    this.draw();
  }

  zoom(factor, [x, y] = [this.x, this.y]) {
    const scale = Math.max(this.fitting / 2, Math.min(10, this.scale * factor));
    const kept = this.scale / scale;
    Object.assign(this, { x: x + (this.x - x) * kept, y: y + (this.y - y) * kept, scale, isZoomed: true });
    this.draw();
  }

  drag(event) {
    const before = this.pointers.get(event.pointerId);
    if (!before) return;
    const other = [...this.pointers.values()].find((p) => p.pointerId !== event.pointerId);
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1;
    this.pointers.set(event.pointerId, event);
    this.moved += apart(event, before);
    if (other) {
      const pivot = this.pointAt(other.clientX, other.clientY);
      this.zoom(apart(event, other) / apart(before, other), pivot);
    } else this.pan(before.clientX - event.clientX, before.clientY - event.clientY);
  }

  // In a notebook the wheel is the notebook's, and zooms only with Ctrl, as a trackpad's pinch does.
  wheel(event) {
    if (window.parent !== window && !event.ctrlKey) return;
    event.preventDefault();
    const factor = Math.exp(Math.max(-0.25, Math.min(0.25, -event.deltaY / 400)));
    this.zoom(factor, this.pointAt(event.clientX, event.clientY));
  }
}
