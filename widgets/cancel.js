// The Cancel button of job.py.

function render({ model, el }) {
  el.innerHTML = `<button class="jupyter-button widget-button"><i class="fa fa-stop"></i> Cancel</button>`;
  const button = el.firstChild;
  const enable = () => (button.disabled = model.get("disabled"));
  button.onclick = () => (model.get("is_waiting") ? model.widget_manager.kernel?.interrupt() : model.send({}));
  model.on("change:disabled", enable);
  enable();
}

export default { render };
