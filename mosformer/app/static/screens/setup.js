// Step 1: the phases, the recordings, and labels that exist.
import { importFiles } from "../imports.js";
import { COLUMNS, app, card, filePicker, link, menu, operationList, page } from "../parts.js";
import { addRecordings } from "../recordings.js";
import { get, post } from "../server.js";

async function editPhases() {
  const before = app.study.phases.filter(({ isSurgery }) => isSurgery), datasets = await get("published"), list = h("ol.phase-list");
  let phases = before.length ? before.map(({ id, name }) => ({ id, name })) : [{ name: "" }, { name: "" }, { name: "" }];
  let { published } = app.study;
  const show = (focused) => {
    fill(list, phases.map((phase, at) => {
      const moveTo = (to) => () => (phases.splice(to, 0, ...phases.splice(at, 1)), show(to));
      const onkeydown = (event) => {
        if (event.key !== "Enter" || !phase.name.trim()) return;
        event.preventDefault();
        if (at === phases.length - 1) phases.push({ name: "" });
        show(at + 1);
      };
      return h("li",
        h("input", { type: "text", value: phase.name, oninput: ({ target }) => (phase.name = target.value), onkeydown, "aria-label": `Phase ${at + 1}`, "data-first": "" }),
        button("↑", moveTo(at - 1), { disabled: !at, title: "Earlier", "aria-label": "Earlier" }),
        button("↓", moveTo(at + 1), { disabled: at === phases.length - 1, title: "Later", "aria-label": "Later" }),
        button("Remove", () => (phases.splice(at, 1), show())));
    }));
    list.children[focused]?.firstChild.focus();
  };
  const take = (name) => {
    published = name || null;
    if (name) phases = datasets.find((each) => each.name === name).phases.map((each) => ({ id: before.find((old) => old.name === each)?.id, name: each }));
    show();
  };
  const choices = [["", "Phases of my own"], ...datasets.map(({ name, title }) => [name, `Those of ${title}`])];
  const act = () => post("phases", { was: before.map(({ id, name }) => [id, name]), phases: phases.filter(({ id, name }) => id || name.trim()), published });
  show();
  await ask("The phases, in their usual order", [
    h("p", menu(choices, published ?? "", take, { id: "published", "aria-label": "A published dataset's phases" })),
    list,
    button("Add a phase", () => (phases.push({ name: "" }), show(phases.length - 1))),
    h("p.small", "Every study also has “Not surgery”, which counts towards no duration. You can rename, reorder and add phases later."),
  ], [CANCEL, { label: "Save the phases", act }]);
  await app.refresh();
}

async function remove({ id, name }) {
  const text = [
    h("p", "Its files stay where they are, and its phases, note and history come back when you add them again."),
    h("p", "To add a forgotten part, or to change its name or the order of its parts, take it out and then add its folder again."),
  ];
  await ask(`Take ${name} out of the study?`, text, [CANCEL, { label: "Take it out", act: () => post(`operations/${id}/removal`) }]);
  await app.refresh();
}

export async function setup() {
  const { operations } = app.study, phases = app.study.phases.filter(({ isSurgery }) => isSurgery), missing = await get("missing");
  const isReady = phases.length > 0 && operations.length > 0, hours = operations.reduce((sum, { seconds }) => sum + seconds, 0) / 3600;
  const isMeasured = operations.every(({ seconds, problem }) => seconds || problem);
  const length = hours < 1 ? duration(3600 * hours) : `${hours.toFixed(1)} hours`;
  const absent = Object.keys(missing).length;
  const columns = [
    ["Operation", ({ name }) => name],
    ["Study id", ({ study_id }) => study_id, "status"],
    ["Files, in their order", ({ parts }) => parts.join(", "), "small"],
    COLUMNS.length,
    COLUMNS.status,
    ["Remarks", (row) => missing[row.id] ?? COLUMNS.remarks(({ recording_flags }) => recording_flags)[1](row), "small"],
    ["", (row) => button("Take out", () => remove(row), { kind: "link" }), "number.small"],
  ];
  return page("Set up", "Say which phases you time, and where the recordings are. Nothing leaves this computer, and you can add more at any time.",
    h("div.cards",
      card("Phases",
        phases.length ? h("p.legend", phases.map(({ name, colour }) => h("span", swatch(colour), name))) : h("p", "Name your own, or take those of a published dataset such as Cholec80."),
        button(phases.length ? "Change the phases" : "Name the phases", editPhases, { id: "edit-phases", kind: !phases.length && "main" })),
      card("Recordings",
        h("p", operations.length ? `${counted(operations.length, "operation")}${isMeasured ? `, which last ${length} in all` : ""}.`
          : "Choose a folder of videos. An operation may be in several files."),
        button("Add a folder of recordings", addRecordings, { id: "add-recordings", kind: phases.length && !operations.length && "main" })),
      card("Labels that you have",
        h("p", "Optional: sheets, exports of BORIS or ELAN, corrections, or a key of study ids. You can also drop them on this window."),
        isReady ? filePicker("Import files", "import", importFiles, { multiple: true }) : button("Import files", null, { disabled: true }))),
    absent > 0 && h("p.notice.bad", `The recordings of ${counted(absent, "operation")} are missing. Connect their drive, or add the folder that they have moved to.`),
    isReady && h("div.row.heading", h("h2.spacer", "Operations"), link("Go on to label", "#/label", "main")),
    operations.length > 0 && operationList("setup", columns, operations));
}
