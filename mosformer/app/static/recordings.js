// Adding recordings: choosing a folder, and confirming how its files form operations.
import { app, toast } from "./parts.js";
import { post, waitFor } from "./server.js";

async function chooseFolder() {
  const content = h("div.picker");
  let here;
  const go = async (path) => {
    const { trail, places, folders, videos } = await post("folders", { path });
    const entry = (kind) => (folder) => button(h("span.name", folder.name), () => go(folder.path), { kind });
    here = sessionStorage.folder = trail.at(-1).path;
    fill(content,
      h("div.places", places.map(entry("plain"))),
      h("div.trail", trail.map(entry("link"))),
      h("div.scrolls.folders", folders.length ? folders.map(entry("plain.folder")) : h("p.small", "There are no folders in this one.")),
      h("p.small", `${videos ? counted(videos, "video") : "No videos"} directly in “${trail.at(-1).name}”. The folders within it are searched too.`));
    content.querySelector(".folder, .trail :last-child").focus({ focusVisible: false });
  };
  await go(sessionStorage.folder).catch(() => go(""));
  return ask("Choose the folder with the recordings", content, [CANCEL, { label: "Use this folder", act: () => here }], "wide");
}

function grouping(operations) {
  const list = h("div", { id: "proposed" }), stem = ({ name }) => name.split("/").at(-1).replace(/\.[^.]*$/, "");
  const change = (edit) => () => (edit(), show());
  const fileRow = (operation, at, file, place) => {
    const { files } = operation, swap = (other) => change(() => ([files[place], files[other]] = [files[other], files[place]]));
    const split = () => operations.splice(at + 1, 0, { name: stem(file), files: files.splice(place, 1), hints: (operation.hints = []) });
    return h("li", h("span.name", file.name), h("span.small", file.seconds ? clock(file.seconds) : ""),
      files.length > 1 && [
        button("↑", swap(place - 1), { disabled: !place, title: "Earlier", "aria-label": "Earlier" }),
        button("↓", swap(place + 1), { disabled: place === files.length - 1, title: "Later", "aria-label": "Later" }),
        button("Separate", change(split), { title: "Make this file an operation of its own" }),
      ]);
  };
  const block = (operation, at) => {
    const oninput = ({ target }) => (operation.name = target.value);
    const move = (to) => change(() => operations.splice(to, 0, ...operations.splice(at, 1)));
    return h("div.proposed",
      h("input", { type: "text", value: operation.name, oninput, "aria-label": "The operation's name" }),
      h("div", h("ol", operation.files.map((file, place) => fileRow(operation, at, file, place))),
        operation.hints.length > 0 && h("p.notice", `Check this one: ${operation.hints.join("; ")}.`)),
      h("div.row",
        button("Move up", move(at - 1), { disabled: !at, title: "To join it with one further up" }),
        button("Join with above", change(() => operations[at - 1].files.push(...operations.splice(at, 1)[0].files)), { disabled: !at }),
        button("Leave out", change(() => operations.splice(at, 1)))));
  };
  const show = () => fill(list, operations.map(block));
  return show();
}

export async function addRecordings() {
  const path = await chooseFolder();
  if (!path) return;
  const { operations, left_out, known, found_again } = await waitFor("Looking at the recordings", post("proposals", { path }));
  const former = [...new Set(operations.flatMap(({ files }) => files.map(({ was_in }) => was_in)).filter(Boolean))];
  const news = [
    former.length > 0 && h("p.notice.good", `The files of ${former.join(", ")} were in the study before. Each keeps its phases, however you group them.`),
    found_again > 0 && h("p.notice.good", `The missing recordings of ${counted(found_again, "operation")} were found here.`),
    known > 0 && h("p", `${counted(known, "file")} here ${known === 1 ? "is" : "are"} in the study already.`),
    left_out.length > 0 && h("div.notice", { id: "left-out" }, "These files are left out:",
      h("ul", left_out.map(({ name, kind, why }) => h("li", h("strong", name), kind === "damaged" ? " is damaged. " : " ", why)))),
  ];
  if (!operations.length) {
    await ask("There are no new operations here", news, undefined, "wide");
    return app.refresh();
  }
  const grouped = () => operations.map(({ name, files }) => ({ name, files: files.map((file) => file.path) }));
  const act = () => waitFor("Adding the operations", post("operations", { operations: grouped() }));
  const lead = h("p", "Each block is one operation, and its files play in this order. Make sure that no block has two patients. The files themselves are never changed.");
  if (await ask("Check the operations", [lead, news, grouping(operations)], [CANCEL, { label: "Add these operations", act, isRisky: true }], "wide")) {
    toast(`${counted(operations.length, "operation")} added.`);
  }
  await app.refresh();
}
