// Talking to the app's server.

class Problem extends Error {
  constructor(message, mayPass) {
    super(message);
    this.mayPass = mayPass; // The same request may succeed later.
  }
}

const UNREACHABLE = "The app is not running. Open the study again, and this page will go on.";

async function call(path, options) {
  let response, content;
  try {
    response = await fetch(path, options);
    content = await response.json();
  } catch {
    throw new Problem(response?.status === 403 ? "The study has a new address now. Open it again." : UNREACHABLE, true);
  }
  if (!response.ok) throw new Problem(content.problem, response.status >= 500);
  return content;
}

export function get(path, query) {
  return call(query ? `${path}?${new URLSearchParams(query)}` : path);
}

export function post(path, content = {}) {
  return call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) });
}

export function upload(path, files, fields = {}) {
  const body = new FormData();
  for (const file of files) body.append("files", file, file.name);
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return call(path, { method: "POST", body });
}

export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

// Shows the progress of a task in a dialog, and gives its result.
export async function waitFor(title, starting) {
  const text = h("p.name", "Starting"), bar = h("progress"), dialog = h("dialog.busy", h("h2", title), text, bar);
  dialog.oncancel = (event) => event.preventDefault();
  document.body.append(dialog);
  dialog.showModal();
  try {
    let task = await starting;
    while (task.is_running) {
      await pause(150);
      task = await get(`tasks/${task.id}`);
      [text.textContent, bar.value] = [task.text, task.share];
    }
    if (task.problem) throw new Problem(task.problem);
    return task.result;
  } finally {
    dialog.remove();
  }
}
