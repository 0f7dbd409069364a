// What the pages share that hold the editor without the app: they keep edits in the browser, and save by a download.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent), root = document.getElementById("root");

class Kept {
  constructor(...identity) {
    this.key = JSON.stringify(identity);
    addEventListener("beforeunload", (event) => this.hasFailed && event.preventDefault());
  }

  read() {
    try {
      return JSON.parse(localStorage.getItem(this.key));
    } catch {
      return null; // This browser keeps nothing, as `write` will find.
    }
  }

  write(value) {
    try {
      if (value) localStorage.setItem(this.key, JSON.stringify(value));
      else localStorage.removeItem(this.key);
    } catch {
      this.hasFailed = true;
    }
  }

  // The same page may be open in another tab.
  watch(listener) {
    addEventListener("storage", (event) => event.key === this.key && listener());
  }
}

function download(name, content) {
  const file = new Blob([JSON.stringify(content, null, 1)], { type: "application/json" });
  h("a", { href: URL.createObjectURL(file), download: name }).click();
}

function pathOf(url) {
  const { pathname } = new URL(url, location.href);
  try {
    return decodeURIComponent(pathname);
  } catch {
    return pathname; // Its name is not Unicode.
  }
}

function openEditor(operation, header, handlers) {
  const gap = operation.sources.length ? "The video ends before this second." : "There is no video: the model was given features.";
  const whenMissing = (source) => {
    const onchange = ({ target: { files: [file] } }) => {
      source.urls = [URL.createObjectURL(file)];
      editor.setSources(operation.sources, gap);
    };
    return [
      h("p", `The video ${source.name} is missing. It should be at ${pathOf(source.urls[0])}.`),
      h("p", "Put it back, or unpack the whole folder if it came as a zip file. Or choose the video here:"),
      h("input", { type: "file", accept: "video/*", onchange, "aria-label": "The video" }),
    ];
  };
  const editor = new Editor(operation, { ...handlers, whenMissing });
  fill(root, header, editor.element).className = "workbench";
  editor.start();
  editor.setSources(operation.sources, gap);
  return editor;
}
