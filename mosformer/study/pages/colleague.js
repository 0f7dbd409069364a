// The page in a colleague's folder. All their work goes back as one file, which is dropped on the app.
"use strict";

const kept = new Kept("work", data.stamp);
const state = h("span.state", { id: "status", role: "status" }), notice = h("p.notice.across", { id: "notice", hidden: true });
const isBlind = data.operations[0].track === "second";
let work = kept.read() ?? { reviewer: "", isSaved: true, saves: [], operations: {} }, editor;

function statusOf({ recording }) {
  const own = work.operations[recording];
  return !own ? "waiting" : own.is_done ? "done" : "in progress";
}

function keep(changes) {
  work = { ...work, ...changes };
  kept.write(work);
  const unsaved = kept.hasFailed ? "This browser keeps nothing, so save your work before you leave" : "Kept in this browser";
  state.textContent = work.isSaved ? "" : unsaved;
}

async function save() {
  const reviewer = await askForName(work.reviewer, "Your name goes into the file, so that the study knows whose work it is.");
  if (!reviewer) return;
  const operations = data.operations.filter(({ recording }) => work.operations[recording]).map(({ recording, track, base }) => (
    { recording, track, base, ...work.operations[recording] }
  ));
  const name = `Work of ${reviewer}.json`;
  const saved = new Date().toISOString();
  download(name, { ...data.stamp, reviewer, saved, saved_before: work.saves, operations });
  keep({ reviewer, isSaved: true, saves: [...work.saves, saved] });
  fill(notice, `Look for “${name}” among your downloads, and send that one file to whoever gave you this folder. `,
    "If it is not there, allow downloads and save again.").hidden = false;
}

function showList() {
  editor?.close();
  editor = null;
  notice.hidden = true;
  const next = data.operations.find((operation) => statusOf(operation) !== "done");
  const rows = data.operations.map((operation) => {
    const { segments } = work.operations[operation.recording] ?? operation;
    return h("tr",
      h("th", button(operation.title, () => showOperation(operation), { kind: "link" })),
      h("td", h("span.badge", { "data-status": statusOf(operation) }, statusOf(operation))),
      h("td.number", clock(operation.seconds)),
      h("td", stripes(segments, operation.seconds, operation.phases)));
  });
  const task = isBlind ? "Give each operation its phases. You see nobody else's." : "Check the phases of each operation, and correct them.";
  fill(root, notice, h("main.sheet",
    h("h1", "Operations for you"),
    h("p.lead", `${task} This browser keeps your edits as you make them. At the end, save your work as one file, and send that back.`),
    h("div.row",
      next && button(`Open ${next.title}`, () => showOperation(next), { id: "next", kind: "main" }),
      button("Save my work as a file", save, { id: "save", kind: !next && "main", disabled: !Object.keys(work.operations).length }),
      state),
    h("table.list",
      h("thead", h("tr", h("th", "Operation"), h("th.status", "Status"), h("th.number", "Length"), h("th.course", "Phases"))),
      h("tbody", rows)))).className = "";
}

function showOperation(operation) {
  const note = (is_done) => keep({ isSaved: false, operations: { ...work.operations, [operation.recording]: { ...editor.state, is_done } } });
  const finish = async () => {
    if (!(await editor.isComplete())) return;
    note(true);
    showList();
  };
  notice.hidden = true;
  editor = openEditor({ ...operation, ...work.operations[operation.recording] }, [
    h("header.bar",
      button("All operations", showList, { kind: "link.back" }),
      h("h1", { title: operation.title }, operation.title),
      state,
      button("Mark as done", finish, { id: "finish", kind: "main", key: "Ctrl ⏎" })),
    notice,
  ], { onEdit: () => note(false), onFinish: finish, onSave: save });
}

kept.watch(() => {
  work = kept.read() ?? work;
  showList();
  fill(notice, "This folder is open in another tab too, and has been changed there.").hidden = false;
});
keep({});
showList();
