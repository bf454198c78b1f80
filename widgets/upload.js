// Sends the chosen files to files.py a piece at a time, each once the one before is written.

const PIECE_BYTES = 4 * 2 ** 20;
const LABEL = "Upload…";

function render({ model, el }) {
  el.innerHTML = `<button class="jupyter-button widget-button" style="width: auto">${LABEL}</button>
    <input type="file" multiple hidden>`;
  const [button, input] = el.children;
  let answered = () => {};
  model.on("msg:custom", ({ written }) => answered(written));

  async function upload(files) {
    const pieces = files.flatMap((file) =>
      Array.from({ length: Math.ceil(file.size / PIECE_BYTES) || 1 }, (_, i) => [file, i * PIECE_BYTES]),
    );
    for (const [i, [file, offset]] of pieces.entries()) {
      button.textContent = `Uploading ${Math.round((100 * i) / pieces.length)}%`;
      const bytes = await file.slice(offset, offset + PIECE_BYTES).arrayBuffer();
      const piece = { name: file.name, offset, first: i === 0, last: i === pieces.length - 1 };
      const written = new Promise((resolve) => (answered = resolve));
      model.send(piece, undefined, [bytes]);
      if (!(await written)) return;
    }
  }

  button.onclick = () => input.click();
  input.onchange = () => {
    button.disabled = true;
    upload([...input.files]).finally(() => {
      [button.textContent, button.disabled, input.value] = [LABEL, false, ""];
    });
  };
}

export default { render };
