// Draws the maps that map_page.py wrote into this page, as map_scene.py does in a notebook.

const PICK_RADIUS_PX = 22;
const find = (selector) => document.querySelector(selector);
const data = JSON.parse(find("#data").textContent);
const canvas = find("canvas");
const renderer = new THREE.WebGLRenderer({ canvas, antialias: true, alpha: true });
const camera = new THREE.PerspectiveCamera(data.fov, 1, 0.002, 2000);
const target = new THREE.Vector3();
const uniforms = { maxError: { value: 0 }, minTrack: { value: 0 }, size: { value: 0 } };
let shown;
camera.up.set(0, 0, 1);

function bytes(base64) {
  const text = atob(base64);
  const decoded = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) decoded[i] = text.charCodeAt(i);
  return decoded;
}
const floats = (base64, size = 3) => new THREE.BufferAttribute(new Float32Array(bytes(base64).buffer), size);
const colors = (base64) => new THREE.BufferAttribute(bytes(base64), 3, true);

function part(Kind, material, attributes) {
  const geometry = new THREE.BufferGeometry();
  for (const name in attributes) geometry.addAttribute(name, attributes[name]);
  return new Kind(geometry, material);
}

function build(map) {
  const { vertexShader, fragmentShader } = data;
  const vertexColors = THREE.VertexColors;
  const sheet = { vertexColors, side: THREE.DoubleSide, transparent: true, opacity: 0.4, depthWrite: false };
  const faint = { color: "#808080", transparent: true, opacity: 0.16 };
  [map.quality, map.frusta] = [floats(map.quality, 2), floats(map.frusta)];
  return new THREE.Scene().add(
    part(THREE.Points, new THREE.ShaderMaterial({ vertexShader, fragmentShader, uniforms }), {
      position: floats(map.points), tint: colors(map.point_colors), quality: map.quality,
    }),
    part(THREE.LineSegments, new THREE.LineBasicMaterial({ vertexColors }), {
      position: floats(map.lines), color: colors(map.line_colors),
    }),
    part(THREE.Mesh, new THREE.MeshBasicMaterial(sheet), {
      position: floats(map.faces), color: colors(map.face_colors),
    }),
    part(THREE.LineSegments, new THREE.LineBasicMaterial(faint), { position: floats(map.grid) }),
  );
}

function draw() {
  camera.aspect = innerWidth / innerHeight;
  camera.zoom = Math.min(1, camera.aspect / data.aspect);
  camera.updateProjectionMatrix();
  camera.lookAt(target);
  uniforms.size.value = shown.size * devicePixelRatio;
  renderer.render(shown.scene, camera);
}

function filter() {
  for (const input of document.querySelectorAll("input")) {
    uniforms[input.id].value = input.nextSibling.value = input.valueAsNumber;
  }
  const { quality } = shown;
  let kept = 0;
  for (let i = 0; i < quality.count; i++) {
    kept += quality.getX(i) <= uniforms.maxError.value && quality.getY(i) >= uniforms.minTrack.value;
  }
  const figures = [
    `${kept.toLocaleString("en")} points`,
    `${shown.frames.length} views`,
    `${shown.error.toFixed(2)} px mean error`,
  ];
  find("#figures").innerHTML = figures.map((text) => `<span class="tk-tag">${text}</span>`).join("");
  draw();
}

function show(map) {
  shown = map;
  map.scene ??= build(map);
  camera.position.fromArray(map.eye);
  target.fromArray(map.target);
  for (const other of data.maps) other.button.ariaPressed = other === map;
  find("#legend").innerHTML = map.legend;
  find("figure").hidden = true;
  filter();
}

function pick({ clientX, clientY }) {
  const distances = shown.frames.map((_, view) => {
    const { x, y, z } = new THREE.Vector3().fromBufferAttribute(shown.frusta, 5 * view).project(camera);
    return z > 1 ? Infinity : Math.hypot(((1 + x) * innerWidth) / 2 - clientX, ((1 - y) * innerHeight) / 2 - clientY);
  });
  const nearest = Math.min(...distances);
  if (nearest > PICK_RADIUS_PX) return;
  const frame = shown.frames[distances.indexOf(nearest)];
  find("figcaption").textContent = frame.caption;
  find("figure img").src = `data:image/jpeg;base64,${frame.jpeg}`;
  find("figure").hidden = false;
}

function move({ buttons, shiftKey, movementX, movementY }) {
  if (!buttons) return;
  const [across, down] = [movementX / innerHeight, movementY / innerHeight];
  const offset = camera.position.clone().sub(target);
  const right = new THREE.Vector3(1, 0, 0).applyQuaternion(camera.quaternion);
  if (buttons === 1 && !shiftKey) {
    const tilt = offset.angleTo(camera.up);
    offset.applyAxisAngle(right, THREE.Math.clamp(tilt - 5 * down, 0.01, 3.13) - tilt);
    offset.applyAxisAngle(camera.up, -5 * across);
  } else {
    const height = 2 * offset.length() * Math.tan(THREE.Math.degToRad(data.fov / 2));
    target.addScaledVector(new THREE.Vector3(-across, down, 0).applyQuaternion(camera.quaternion), height);
  }
  camera.position.addVectors(target, offset);
  draw();
}

function resize() {
  renderer.setSize(innerWidth * devicePixelRatio, innerHeight * devicePixelRatio, false);
  draw();
}

for (const map of data.maps) {
  map.button = find("nav").appendChild(document.createElement("button"));
  map.button.textContent = map.name;
  map.button.onclick = () => show(map);
}
canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
canvas.onpointermove = move;
canvas.onclick = pick;
canvas.oncontextmenu = () => false;
canvas.onwheel = (event) => {
  camera.position.sub(target).multiplyScalar(1.1 ** Math.sign(event.deltaY)).add(target);
  draw();
  return false;
};
find("figure").onclick = () => (find("figure").hidden = true);
find("footer").oninput = filter;
find("#maxError").value = data.settings.max_error_px;
find("#minTrack").value = data.settings.min_track_length;
addEventListener("resize", resize);
show(data.maps[data.settings.map]);
resize();
