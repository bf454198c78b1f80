// Paints what canvas.py sends, and reports the pointer. snapshots.py paints the same in Python.

const HALO = "rgba(0, 0, 0, 0.6)";
const TIP_REACH = 12;
const MAX_TRAIL = 100;
const LAYERS = ["_axes", "_marks", "_overlay"];

const bytesOf = (view) => view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);

function pointsOf(mark, area) {
  const unit = new Float32Array(bytesOf(mark.points));
  return Array.from({ length: unit.length / 2 }, (_, i) => [
    area.left + unit[2 * i] * area.width,
    area.top + unit[2 * i + 1] * area.height,
  ]);
}

function colorsOf(mark, style) {
  if (typeof mark.color === "string") {
    const color = mark.color.replace(/var\((.*)\)/, (_, name) => style.getPropertyValue(name));
    return () => color;
  }
  const rgb = new Uint8Array(bytesOf(mark.color));
  return (i) => `rgb(${rgb[3 * i]}, ${rgb[3 * i + 1]}, ${rgb[3 * i + 2]})`;
}

function finish(pen, color, width, { halo, dashed }, filled) {
  if (halo) {
    pen.setLineDash([]);
    [pen.strokeStyle, pen.lineWidth] = [HALO, filled ? 2 : width + (dashed ? 0 : 2)];
    pen.stroke();
  }
  pen.setLineDash(dashed ? [4, 5] : []);
  [pen.fillStyle, pen.strokeStyle, pen.lineWidth] = [color, color, width];
  filled ? pen.fill() : pen.stroke();
}

const PAINTERS = {
  Dots(pen, mark, points, colorOf) {
    points.forEach(([x, y], i) => {
      pen.beginPath();
      pen.arc(x, y, mark.radius, 0, 2 * Math.PI);
      finish(pen, colorOf(i), 1.5, mark, !mark.hollow);
    });
  },
  Lines(pen, mark, points, colorOf) {
    for (let i = 0; i * mark.length < points.length; i++) {
      pen.beginPath();
      for (const [x, y] of points.slice(i * mark.length, (i + 1) * mark.length)) pen.lineTo(x, y);
      finish(pen, colorOf(i), mark.width, mark, mark.filled);
    }
  },
  Labels(pen, mark, points, colorOf) {
    const widths = mark.texts.map((text) => pen.measureText(text).width);
    const room = mark.thinned && points[1] ? Math.abs(points[1][0] - points[0][0]) : Infinity;
    const stride = Math.max(1, Math.ceil((Math.max(...widths) + 3) / room));
    points.forEach(([x, y], i) => {
      if (i % stride) return;
      const [width, height] = [widths[i], 14];
      const left = x + mark.offset[0] - (width * "lmr".indexOf(mark.anchor[0])) / 2;
      const top = y + mark.offset[1] - (height * "tmb".indexOf(mark.anchor[1])) / 2;
      pen.fillStyle = HALO;
      if (mark.halo) pen.fillRect(left - 3, top - 1, width + 6, height + 2);
      pen.fillStyle = colorOf(i);
      pen.fillText(mark.texts[i], left, top + 11);
    });
  },
};

function render({ model, el }) {
  el.innerHTML = `<div class="tk-caption"><b></b><span></span></div>
    <div class="tk-surface"><canvas role="img"></canvas><div class="tk-tip" hidden></div></div>`;
  const [title, note, canvas, tip] = el.querySelectorAll("b, span, canvas, .tk-tip");
  const marks = () => LAYERS.flatMap((layer) => model.get(layer));
  let [bitmap, decoding, frame, presses] = [null, false, 0, Date.now()];
  let [stroke, trail] = [0, []];
  // As last observed: JupyterLab hides the page for a moment while it changes the theme.
  let size = { width: 0, height: 0 };

  function drawingArea() {
    const [left, top, right, bottom] = model.get("_padding");
    return { left, top, width: size.width - left - right, height: size.height - top - bottom };
  }

  function paint() {
    frame = 0;
    if (decoding) return; // a picture and its marks appear together
    title.textContent = canvas.ariaLabel = model.get("title");
    note.textContent = note.title = model.get("note");
    title.parentElement.hidden = !model.get("title");
    canvas.style.aspectRatio = model.get("aspect");
    canvas.style.cursor = model.get("cursor");
    canvas.textContent = marks().flatMap((mark) => mark.texts ?? []).join("\n");
    canvas.width = Math.round(size.width * devicePixelRatio);
    canvas.height = Math.round(size.height * devicePixelRatio);

    const [pen, style, area] = [canvas.getContext("2d"), getComputedStyle(el), drawingArea()];
    const box = [area.left, area.top, area.width, area.height];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    pen.lineJoin = pen.lineCap = "round";
    pen.imageSmoothingEnabled = model.get("_picture").smooth;
    if (bitmap) pen.drawImage(bitmap, ...box);
    for (const mark of marks()) {
      pen.save();
      if (mark.clipped) {
        pen.beginPath();
        pen.rect(...box);
        pen.clip();
      }
      pen.globalAlpha = mark.opacity;
      PAINTERS[mark.kind](pen, mark, pointsOf(mark, area), colorsOf(mark, style));
      pen.restore();
    }
    canvas.dispatchEvent(new Event("painted", { bubbles: true }));
  }

  const repaint = () => (frame ||= requestAnimationFrame(paint));

  async function decode() {
    const { encoded } = model.get("_picture");
    if (!encoded) return;
    decoding = true;
    const decoded = await createImageBitmap(new Blob([encoded]));
    if (encoded !== model.get("_picture").encoded) return decoded.close();
    bitmap?.close();
    [bitmap, decoding] = [decoded, false];
    repaint();
  }

  function showTip(x, y) {
    let [reach, text] = [TIP_REACH, ""];
    for (const mark of marks().filter((mark) => mark.tips?.length)) {
      pointsOf(mark, drawingArea()).forEach((point, i) => {
        const distance = Math.hypot(point[0] - x, point[1] - y);
        if (distance < reach) [reach, text] = [distance, mark.tips[i]];
      });
    }
    [tip.textContent, tip.hidden] = [text, !text];
    tip.style.left = `${Math.max(0, Math.min(x + 12, size.width - tip.offsetWidth))}px`;
    tip.style.top = `${Math.max(0, y - tip.offsetHeight - 8)}px`;
  }

  function report(name, value) {
    model.set(name, value);
    model.save_changes();
  }

  function point(event) {
    const area = drawingArea();
    const x = Math.max(0, Math.min(1, (event.offsetX - area.left) / area.width));
    const y = Math.max(0, Math.min(1, (event.offsetY - area.top) / area.height));
    showTip(event.offsetX, event.offsetY);
    if (!canvas.hasPointerCapture(event.pointerId)) return report("_hover", [x, y]);
    trail = [...trail.slice(-MAX_TRAIL), [x, y]];
    report("_press", [x, y, ++presses, stroke, trail]);
  }

  canvas.onpointermove = point;
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    [stroke, trail] = [presses, []];
    point(event);
  };
  canvas.onpointerleave = () => {
    tip.hidden = true;
    report("_hover", null);
  };

  model.on("change:_picture", decode);
  for (const name of [...LAYERS, "title", "note", "aspect"]) model.on(`change:${name}`, repaint);
  const theming = new MutationObserver(repaint);
  const resizing = new ResizeObserver(([{ contentRect }]) => {
    size = contentRect;
    repaint();
  });
  resizing.observe(canvas);
  theming.observe(document.body, { attributeFilter: ["data-jp-theme-name", "class"] });
  decode();
  repaint();
  return () => [resizing, theming].forEach((observer) => observer.disconnect());
}

export default { render };
