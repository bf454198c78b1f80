// Draws the layers that map_page.py wrote into this page. map_pointer.js moves the camera.

const root = document.querySelector(".tk-page");
const find = (selector) => root.querySelector(selector);
const data = JSON.parse(find("#data").textContent);
const [stage, figure] = [find(".tk-stage"), find("figure")];
const renderer = new THREE.WebGLRenderer({ canvas: find("canvas"), antialias: true, alpha: true });
const camera = new THREE.PerspectiveCamera(data.fov, 1, data.near);
const { uniforms } = data.layers.sparse.looks;
const darkness = matchMedia("(prefers-color-scheme: dark)");
let shown, form;

function decoded(base64, dtype) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new { f4: Float32Array, u4: Uint32Array, u1: Uint8Array }[dtype](bytes.buffer);
}

function build(map) {
  const scene = new THREE.Scene();
  for (const [name, { kind, material, looks }] of Object.entries(data.layers)) {
    if (!map.shapes[name]) continue;
    const named = Object.entries(looks).map(([key, value]) => [key, THREE[value] ?? value]);
    const part = new THREE[kind](new THREE.BufferGeometry(), new THREE[material](Object.fromEntries(named)));
    scene.add(Object.assign(part, { name }));
  }
  return fill(scene, map.shapes);
}

function fill(scene, layers) {
  for (const [layer, arrays] of Object.entries(layers)) {
    for (const [name, base64] of Object.entries(arrays)) {
      const [dtype, size] = data.layers[layer].attributes[name];
      const attribute = new THREE.BufferAttribute(decoded(base64, dtype), size, true);
      const { geometry } = scene.getObjectByName(layer);
      name === "index" ? geometry.setIndex(attribute) : geometry.addAttribute(name, attribute);
    }
  }
  return scene;
}

function draw() {
  const { clientWidth: width, clientHeight: height } = stage;
  renderer.setSize(width * devicePixelRatio, height * devicePixelRatio, false);
  camera.aspect = width / height;
  camera.zoom = Math.min(1, (camera.aspect * data.picture.height) / data.picture.width);
  camera.updateProjectionMatrix();
  const values = { size: shown.sizes[form] * devicePixelRatio, ...data.shades[darkness.matches ? "dark" : "light"] };
  for (const name in values) data.layers[form].looks.uniforms[name].value = values[name];
  renderer.render(shown.scene, camera);
}

function applySettings() {
  for (const input of root.querySelectorAll("input")) {
    uniforms[input.id].value = input.nextSibling.value = input.valueAsNumber;
    input.disabled = form !== "sparse";
  }
  const { colors, legend } = shown.colorings[find("select").value];
  fill(shown.scene, colors);
  find("#legend").innerHTML = legend;
  const { quality } = shown.scene.getObjectByName("sparse").geometry.attributes;
  let kept = 0;
  for (let i = 0; i < quality.count; i++) {
    kept += quality.getX(i) <= uniforms.maxError.value && quality.getY(i) >= uniforms.minTrack.value;
  }
  const count = shown.counts[form] ?? `${kept.toLocaleString("en")} points`;
  find("#figures").innerHTML = `<span class="tk-tag">${count}</span>${shown.figures}`;
  draw();
}

function pick(view) {
  pointer.choose(view);
  figure.hidden = view === null;
  if (view === null) return figure.classList.remove("tk-large");
  const { caption, url } = shown.frames[view][form === "sparse" ? "picture" : "depth"];
  find("figcaption").textContent = caption;
  find("figure img").src = url;
}

function showForm(wanted) {
  const forms = Object.keys(shown.sizes);
  form = forms.includes(wanted) ? wanted : "sparse";
  for (const name of forms) shown.scene.getObjectByName(name).visible = name === form;
  find("#forms").replaceChildren();
  for (const name of forms.length > 1 ? forms : []) {
    addButton("#forms", name, () => showForm(name)).ariaPressed = name === form;
  }
  applySettings();
  pick(pointer.chosen);
}

function addButton(selector, text, onclick) {
  const button = find(selector).appendChild(document.createElement("button"));
  return Object.assign(button, { textContent: text, onclick });
}

function show(map) {
  shown = map;
  map.scene ??= build(map);
  for (const other of data.maps) other.button.ariaPressed = other === map;
  find("#verdict").innerHTML = map.verdict;
  find("#residuals").innerHTML = map.residuals;
  pick(null);
  showForm(form ?? data.settings.form);
  pointer.mark(map.marks);
  pointer.show(decoded(map.frusta, "f4"), map.eye, map.target);
}

const pointer = new MapPointer(find("#pointer"), data.picture, {
  onLook(position, quaternion) {
    camera.position.fromArray(position);
    camera.quaternion.fromArray(quaternion);
    draw();
  },
  onPick: pick,
});
for (const map of data.maps) map.button = addButton("#maps", map.name, () => show(map));
figure.onclick = () => figure.classList.toggle("tk-large");
find("#settings").oninput = applySettings;
find("#maxError").value = data.settings.max_error_px;
find("#minTrack").value = data.settings.min_track_length;
find("select").value = data.settings.color;
root.classList.add("tk-live");
show(data.maps[data.settings.map]);
new ResizeObserver(draw).observe(stage);
darkness.onchange = draw;
