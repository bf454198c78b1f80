// Sends the chosen files to files.py a piece at a time, each once the one before is written.

const PIECE_BYTES = 4 * 2 ** 20;
const FIRST_PATIENCE_MS = 3000;
const LABEL = "Upload…";

function render({ model, el }) {
  el.innerHTML = `<button class="jupyter-button widget-button">${LABEL}</button>
    <input type="file" multiple hidden>`;
  const [button, input] = el.children;
  let [awaited, settle] = [null, null];
  model.on("msg:custom", ({ upload, number, written }) => {
    if (upload === awaited?.upload && number === awaited.number) settle(written);
  });

  // Whether it was written. A dropped connection loses a piece or its answer without a word.
  function deliver(piece, bytes, percent) {
    let timer;
    const attempt = (patience) => {
      const doing = patience > FIRST_PATIENCE_MS ? "Retrying at" : "Uploading";
      button.textContent = `${doing} ${percent}%: click to stop`;
      timer = setTimeout(attempt, patience, 2 * patience);
      model.send(piece, undefined, [bytes]);
    };
    return new Promise((resolve) => {
      [awaited, settle] = [piece, resolve];
      attempt(FIRST_PATIENCE_MS);
    }).finally(() => clearTimeout(timer));
  }

  async function send(files) {
    const upload = String(Math.random());
    const pieces = files.flatMap((file) =>
      Array.from({ length: Math.ceil(file.size / PIECE_BYTES) || 1 }, (_, i) => [file, i * PIECE_BYTES]),
    );
    for (const [number, [file, offset]] of pieces.entries()) {
      const bytes = await file.slice(offset, offset + PIECE_BYTES).arrayBuffer();
      const piece = { upload, number, name: file.name, offset, last: number === pieces.length - 1 };
      const percent = Math.round((100 * number) / pieces.length);
      if (isStopped || !(await deliver(piece, bytes, percent))) return model.send({ stopped: true });
    }
  }

  let isStopped = true;
  button.onclick = () => {
    if (isStopped) return input.click();
    isStopped = true;
    settle?.(false);
  };
  input.onchange = () => {
    isStopped = false;
    send([...input.files]).finally(() => {
      [button.textContent, input.value, isStopped] = [LABEL, "", true];
    });
  };
}

export default { render };
