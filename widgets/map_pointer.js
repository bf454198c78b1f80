// Turning, panning, zooming and picking, for the notebook's viewer and for saved pages alike.

const PICK_RADIUS_PX = 20;
const MAX_DISTANCE = 30;

const plus = (a, b, scale = 1) => a.map((value, i) => value + scale * b[i]);
const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

function isInside([x, y], triangle) {
  const sides = triangle.map(([ax, ay], i) => {
    const [bx, by] = triangle[(i + 1) % 3];
    return Math.sign((bx - ax) * (y - ay) - (by - ay) * (x - ax));
  });
  return Math.abs(sides[0] + sides[1] + sides[2]) === 3;
}

// Lies over the drawing, and moves an upright camera round a target. `picture` has the `width`,
// `height` and `focal` length of the part that is always in sight.
class MapPointer {
  constructor(element, picture, { onLook, onPick }) {
    Object.assign(this, { element, picture, onLook, frusta: [], marks: [], chosen: null });
    element.classList.add("tk-pointer");
    element.innerHTML = `<svg><path/><g/></svg><span>Drag to turn. Click the map, then scroll to zoom.</span>`;
    let [last, travelled] = [null, 0];
    element.onpointerdown = (event) => {
      element.setPointerCapture(event.pointerId);
      element.classList.add("tk-held");
      [last, travelled] = [[event.offsetX, event.offsetY], 0];
    };
    element.onpointermove = (event) => {
      const at = [event.offsetX, event.offsetY];
      if (!element.hasPointerCapture(event.pointerId)) {
        element.style.cursor = this.viewAt(at) === null ? "" : "pointer";
        return;
      }
      const [across, down] = plus(at, last, -1);
      [last, travelled] = [at, travelled + Math.hypot(across, down)];
      event.buttons === 1 && !event.shiftKey ? this.turn(across, down) : this.pan(across, down);
    };
    element.onclick = (event) => {
      const at = [event.offsetX, event.offsetY];
      if (travelled < 4 && this.eye) onPick(this.viewAt(at), this.rayThrough(at));
    };
    element.onpointerleave = () => element.classList.remove("tk-held");
    element.oncontextmenu = (event) => {
      event.preventDefault();
      event.stopPropagation();
    };
    element.onwheel = (event) => {
      // The wheel scrolls the page past the map, unless the map was clicked. A pinch sets ctrlKey.
      if (!element.classList.contains("tk-held") && !event.ctrlKey) return;
      event.preventDefault();
      this.distance = clamp(this.distance * 1.1 ** Math.sign(event.deltaY), 0.01, MAX_DISTANCE);
      this.look();
    };
    new ResizeObserver(() => this.redraw()).observe(element);
  }

  // `frusta` holds each view's centre and its four corners. Unless it `moves`, the camera stays.
  show(frusta, eye, target, moves = true) {
    this.frusta = Array.from({ length: frusta.length / 15 }, (_, view) =>
      [0, 3, 6, 9, 12].map((start) => [...frusta.subarray(15 * view + start, 15 * view + start + 3)]),
    );
    if (!moves && this.eye) return;
    const [x, y, z] = plus(eye, target, -1);
    [this.target, this.distance] = [target, Math.hypot(x, y, z)];
    [this.heading, this.tilt] = [Math.atan2(x, -y), Math.acos(z / this.distance)];
    this.look();
  }

  // Right, up and backwards.
  axes() {
    const [h, t, { sin, cos }] = [this.heading, this.tilt, Math];
    return [
      [cos(h), sin(h), 0],
      [-sin(h) * cos(t), cos(h) * cos(t), sin(t)],
      [sin(h) * sin(t), -cos(h) * sin(t), cos(t)],
    ];
  }

  focal() {
    const { width, height, focal } = this.picture;
    return focal * Math.min(this.element.clientWidth / width, this.element.clientHeight / height);
  }

  look() {
    const [h, t, { sin, cos }] = [this.heading / 2, this.tilt / 2, Math];
    this.eye = plus(this.target, this.axes()[2], this.distance);
    this.onLook(this.eye, [cos(h) * sin(t), sin(h) * sin(t), sin(h) * cos(t), cos(h) * cos(t)]);
    this.redraw();
  }

  redraw() {
    this.choose(this.chosen);
    this.mark(this.marks);
  }

  rayThrough([x, y]) {
    const [[right, up, back], focal, { clientWidth, clientHeight }] = [this.axes(), this.focal(), this.element];
    const ahead = plus([0, 0, 0], back, -focal);
    const direction = plus(plus(ahead, right, x - clientWidth / 2), up, clientHeight / 2 - y);
    return { eye: this.eye, direction, focal };
  }

  // Each has `points` to ring and join, a `text` for their middle, and a `color`.
  mark(marks) {
    this.marks = marks;
    const group = this.element.querySelector("g");
    group.replaceChildren();
    const add = (kind, attributes) => {
      const part = group.appendChild(document.createElementNS(group.namespaceURI, kind));
      for (const name in attributes) part.setAttribute(name, attributes[name]);
      return part;
    };
    for (const { points, text, color } of this.eye ? marks : []) {
      const [seen] = this.projected([points]);
      if (!seen) continue;
      const rings = seen.map(([x, y]) => `M${x - 5},${y}a5,5 0 1 0 10,0a5,5 0 1 0 -10,0`);
      const d = `M${seen.map(([x, y]) => [x, y]).join("L")}${rings.join("")}`;
      add("path", { d, class: "tk-halo" });
      add("path", { d, style: `stroke: ${color}` });
      const [x, y] = seen.reduce((sum, point) => plus(sum, point, 1 / seen.length), [0, 0]);
      add("text", { x, y: y - 10, "text-anchor": "middle" }).textContent = text;
    }
  }

  turn(across, down) {
    this.heading -= (4 * across) / this.element.clientHeight;
    this.tilt = clamp(this.tilt - (4 * down) / this.element.clientHeight, 0, Math.PI);
    this.look();
  }

  pan(across, down) {
    const [[right, up], unit] = [this.axes(), this.distance / this.focal()];
    this.target = plus(plus(this.target, right, -across * unit), up, down * unit);
    this.look();
  }

  // Each shape's corners as x, y and depth; or null if it is not wholly in front.
  projected(shapes) {
    const [axes, focal, { clientWidth, clientHeight }] = [this.axes(), this.focal(), this.element];
    return shapes.map((corners) => {
      const seen = corners.map((corner) => {
        const [x, y, z] = axes.map((axis) => dot(axis, plus(corner, this.eye, -1)));
        return [clientWidth / 2 - (focal * x) / z, clientHeight / 2 + (focal * y) / z, -z];
      });
      return seen.every((corner) => corner[2] > 0) ? seen : null;
    });
  }

  // Of the cameras under the pointer, that whose face's middle is nearest; else one close by.
  viewAt(at) {
    let [best, least] = [null, Infinity];
    this.projected(this.frusta).forEach((corners, view) => {
      if (!corners) return;
      const [apex, ...face] = corners;
      const middle = face.reduce((sum, corner) => plus(sum, corner, 0.25), [0, 0]);
      const away = Math.hypot(...plus(at, middle, -1));
      const isHit = face.some((corner, i) =>
        [apex, face[(i + 2) % 4]].some((third) => isInside(at, [corner, face[(i + 1) % 4], third])),
      );
      // A wide lens has a globe round its centre, through its corners.
      const [centre, corner] = this.frusta[view];
      const radius = (this.focal() * Math.hypot(...plus(corner, centre, -1))) / apex[2];
      const isClose = away < PICK_RADIUS_PX || Math.hypot(...plus(at, apex, -1)) < radius + 3;
      const rank = isHit ? away : isClose ? 1e6 + away : Infinity;
      if (rank < least) [best, least] = [view, rank];
    });
    return best;
  }

  choose(view) {
    const [corners] = this.frusta[view] ? this.projected([this.frusta[view]]) : [];
    if (corners && view !== this.chosen) {
      // The frame opens on the other side, so as not to hide the camera's neighbours.
      this.element.classList.toggle("tk-on-right", corners[0][0] > 0.6 * this.element.clientWidth);
    }
    this.chosen = view;
    const path = corners && [1, 2, 3, 4, 1, 0, 2, 3, 0, 4].map((i) => corners[i].slice(0, 2));
    this.element.querySelector("path").setAttribute("d", path ? `M${path.join("L")}` : "");
  }
}
