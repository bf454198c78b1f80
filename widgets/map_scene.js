// Puts a MapPointer over pythreejs's drawing. map_scene.py links its camera to this model.

function render({ model, el }) {
  const send = (values) => {
    for (const name in values) model.set(name, values[name]);
    model.save_changes();
  };
  const pointer = new MapPointer(el, model.get("picture"), {
    onLook: (position, quaternion) => send({ position, quaternion }),
    onPick: (view, ray) => model.send({ view, ray }),
  });

  function show() {
    const { frusta, eye, target, moves } = model.get("start");
    if (!frusta) return;
    const bytes = frusta.buffer.slice(frusta.byteOffset, frusta.byteOffset + frusta.byteLength);
    pointer.show(new Float32Array(bytes), eye, target, moves);
  }
  const choose = () => pointer.choose(model.get("chosen"));
  const mark = () => pointer.mark(model.get("marks"));
  const aim = () => el.classList.toggle("tk-aiming", model.get("is_aiming"));
  const tellTheme = () => send({ is_dark: document.body.dataset.jpThemeLight === "false" });

  model.on("change:start", show);
  model.on("change:chosen", choose);
  model.on("change:marks", mark);
  model.on("change:is_aiming", aim);
  const theming = new MutationObserver(tellTheme);
  theming.observe(document.body, { attributeFilter: ["data-jp-theme-light"] });
  for (const step of [tellTheme, show, choose, mark, aim]) step();
  return () => theming.disconnect();
}

export default { render };
