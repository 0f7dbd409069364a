// Step 6: the durations, the comparison of groups, and the workbook.
import { exportList, namingCheck, startExport } from "../exports.js";
import { app, card, check, editorLink, empty, filePicker, link, menu, needsSetup, page, table, withStatus } from "../parts.js";
import { get, upload } from "../server.js";

const KINDS = ["labelled", "reviewed", "predicted"];
const chosen = { column: "", with_predicted: null };
// Unless the user has chosen, it follows the models that the predictions came from.
const withPredicted = () => chosen.with_predicted ?? !app.study.training.predictions_need_review;
const minutes = (seconds) => (seconds / 60).toFixed(1), range = (ends) => ends.map(minutes).join(" to ");

export async function attachGroups(files) {
  const { matched, columns, unknown } = await upload("groups", files), all = app.study.operations.length;
  await app.refresh();
  if (matched === all && !unknown && columns.length) return;
  await ask("The sheet is attached", [
    h("p", `It has a row for ${matched} of the study's ${counted(all, "operation")}. One without a row is in no group.`),
    unknown && h("p.notice", `These rows fit no operation: ${unknown}.`),
    !columns.length && h("p.notice", "None of its columns has any groups in it yet."),
  ]);
}

function median({ operations, median: middle, quartiles, interval }, withInterval) {
  if (!operations) return "–";
  const more = withInterval && interval ? `; 95% interval ${range(interval)}` : "";
  return [h("strong", minutes(middle)), h("span.small", ` (${range(quartiles)}), n = ${operations}${more}`)];
}

async function comparison() {
  const query = { ...chosen, with_predicted: withPredicted() };
  let found;
  try {
    found = await get("groups", query);
  } catch (error) {
    return { content: h("p.notice", error.message) };
  }
  const p = (value) => (value === undefined ? "–" : value < 0.001 ? "< 0.001" : value.toFixed(3));
  const columns = [
    ["Phase", ({ phase }) => phase],
    ...found.groups.map((name, at) => [name, ({ groups }) => median(groups[at], true)]),
    ["p", ({ outcome }) => p(outcome?.p), "number"],
    ["p, corrected", ({ outcome }) => p(outcome?.corrected), "number"],
  ];
  const source = `groups.png?${new URLSearchParams({ ...query, changes: app.activity.changes })}`;
  return { query, content: [table("", columns, found.rows), h("figure", h("img", { id: "figure", src: source, alt: "The durations of each group" }), h("figcaption.small", found.caption))] };
}

function groups(compared) {
  const { group_columns } = app.study, choose = (name) => (value) => ((chosen[name] = value), app.refresh());
  const attach = filePicker(compared ? "Attach another sheet" : "Attach a sheet of groups", "attach", attachGroups, { accept: ".xlsx,.xlsm,.csv,.tsv,.txt" });
  const template = h("a", { href: "groups.xlsx", download: "" }, "Download a sheet to fill in");
  if (!compared) {
    return card("Compare groups", h("p", "Attach a sheet with a row for each operation, and a column such as the surgeon or the level of training."), h("div.row", attach, template));
  }
  return card("Compare groups",
    h("div.row.heading",
      h("label", "By ", menu(group_columns.map((name) => [name, name]), chosen.column, choose("column"), { id: "column" })),
      withStatus("predicted").length > 0 && check("Include predicted operations, which nobody has checked", withPredicted(), choose("with_predicted"), { id: "with-predicted" }),
      h("span.spacer"), template, attach),
    compared.content);
}

export async function results() {
  const lead = "Durations are in minutes: the median, with the quartiles in brackets, over the operations in which the phase occurred.";
  const kinds = KINDS.filter((kind) => withStatus(kind).length), { group_columns, training: { model, predictions_need_review } } = app.study;
  if (!kinds.length) return page("Results", lead, needsSetup() ?? empty("There are no durations yet", "Label some operations first.", link("Label", "#/label", "main")));
  if (!group_columns.includes(chosen.column)) chosen.column = group_columns[0];
  const [summary, compared] = await Promise.all([get("summary"), chosen.column && comparison()]);
  const columns = [["Phase", ({ phase }) => phase], ...kinds.map((kind) => [`${withStatus(kind).length} ${kind}`, (row) => median(row[kind])])];
  const without = ["in progress", "unlabelled", "failed", "excluded"].filter((each) => withStatus(each).length).map((each) => `${withStatus(each).length} ${each}`);
  const clashing = app.study.operations.filter(({ clashes, excluded }) => clashes.includes("first") && !excluded);
  return page("Results", lead,
    clashing.length > 0 && h("p.notice", "Two versions clash, and the earlier one counts until you choose: ",
      clashing.map(({ id, name }, at) => [at > 0 && ", ", h("a", { href: editorLink("review", id) }, name)])),
    h("section.card.progress",
      h("div", h("h2", "Export"), h("p", `A workbook with every operation${compared?.query ? ", and the figure for a paper" : ""}. It is kept in the study's folder, and never changes.`)),
      h("div.row", namingCheck(), button("Export the results", () => startExport({ kind: "results", ...compared?.query }), { id: "export", kind: "main" }))),
    exportList("results"),
    card("Durations",
      predictions_need_review && h("p.notice", `About the predicted operations: ${model.needs_review ? model.verdict : "Some are an earlier model's, and need a review."}`),
      table("", columns, summary),
      without.length > 0 && h("p.small", `Without durations: ${without.join(", ")}.`)),
    groups(compared));
}
