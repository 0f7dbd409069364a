// The page of `predict`, on which one operation is reviewed and saved as a correction.
"use strict";

const kept = new Kept("edits", data.stamp, data.phases.map(({ name }) => name), data.seconds);
const state = h("span.state", { id: "status", role: "status" }), notice = h("p.notice.across", { id: "notice", hidden: true });
const corrected = data.saved && new Date(data.saved).toISOString();
// `saves` has the times of the corrections that these edits grew out of, so that a colleague's is never taken for one.
let saves = [...data.replaces, corrected].filter(Boolean), isEdited = false;

const restore = () => editor.change(data.prediction.segments, "");
const editor = openEditor(data, [
  h("header.bar",
    data.index && h("a.back", { href: data.index }, "All operations"),
    h("h1", { title: data.title }, data.title),
    state,
    button("Back to the model's phases", restore, { id: "revert" }),
    button("Save as reviewed", save, { id: "save", kind: "main", key: "Ctrl S" })),
  notice,
], { onEdit: () => keep(true), onFinish: save, onSave: save });

function keep(hasChanged) {
  isEdited = hasChanged;
  kept.write({ segments: editor.state.segments, saves, isEdited, corrected, changed: Date.now() });
  notice.hidden = true;
  showStatus();
}

function showStatus() {
  const unsaved = kept.hasFailed ? "Edited. This browser keeps nothing, so save before you leave" : "Edited, not yet saved";
  const isCurrent = saves.at(-1) === corrected;
  state.textContent = isEdited ? unsaved : !saves.length ? "Not reviewed" : isCurrent ? "Reviewed" : "Download started";
}

// A page cannot know what became of a download, so it does not claim to have saved anything.
function save() {
  const saved = new Date(Math.max(Date.now(), ...saves.map((time) => Date.parse(time) + 1))).toISOString();
  const segments = editor.state.segments.map(({ start, phase }, index) => (
    { start, end: editor.edits.end(index), phase_name: data.phases[phase].name }
  ));
  download(data.file, { ...data.stamp, saved, replaces: saves, unit: "seconds", segments });
  saves = [...saves, saved];
  keep(false);
  fill(notice, `Look for ${data.file} among your downloads. If it is not there, allow downloads and save again. `,
    `The review counts once that file is in ${pathOf(data.folder)}/ and the command has been run again.`).hidden = false;
}

// Edits in the browser go on only from the correction that the page has. Any other is offered, and never put over it.
function resume() {
  const found = kept.read() ?? fromEarlierRelease();
  if (!found || (same(found.segments, data.segments) && found.corrected !== corrected)) return;
  const take = () => {
    editor.show({ segments: found.segments });
    ({ isEdited } = found);
    notice.hidden = true;
  };
  if (!corrected || found.saves.includes(corrected)) {
    take();
    ({ saves } = found);
  } else {
    fill(notice, `This is the correction of ${moment(corrected)}. This browser also holds other edits, of ${moment(found.changed)}. `,
      button("Show those instead", () => (take(), keep(true))), " ",
      button("Discard them", () => keep(false))).hidden = false;
  }
  showStatus();
}

function fromEarlierRelease() {
  const old = new Kept(data.stamp, data.phases.map(({ name }) => name), data.seconds).read();
  if (!old?.edits?.done.length) return null;
  const saves = [...(old.replaces ?? []), old.saved && new Date(old.saved).toISOString()].filter(Boolean);
  return { segments: old.edits.segments, saves, isEdited: old.changed > old.saved, changed: old.changed };
}

kept.watch(resume);
showStatus();
resume();
