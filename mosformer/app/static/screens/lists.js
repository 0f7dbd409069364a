// Steps 2, 4 and 5: the lists from which operations are labelled, reviewed, and reviewed a second time.
import { importFiles } from "../imports.js";
import {
  COLUMNS, app, badge, card, editorLink, empty, filePicker, inOrder, legend, limits, link, meter, needsSetup, nextIn, operationList, page, reviewer, signed,
  table,
} from "../parts.js";
import { get } from "../server.js";

function nextButton(mode, verb, isMain = true) {
  const next = nextIn(mode);
  return next && link(h("span.name", `${verb} next: ${next.name}`), editorLink(mode, next.id), isMain ? "main" : "", { id: "next" });
}

function progress(count, bar, text, ...actions) {
  return h("section.card.progress", h("div", h("h2", count), bar, h("p", text)), h("div.row", actions));
}

export function label() {
  const { training: { labelled, fewest, advised, advice }, queues, operations } = app.study;
  // The model's phases stay out of sight here, since these labels are what it is tested against.
  const isOwn = ({ model }) => model === null, rows = operations.filter((row) => isOwn(row) || row.status === "predicted");
  const columns = [COLUMNS.name("label"), COLUMNS.status, COLUMNS.length, COLUMNS.phases(isOwn), COLUMNS.remarks(({ recording_flags }) => recording_flags)];
  const isEnough = labelled >= advised || !queues.label.length;
  return page("Label", "Give a few operations their phases from nothing. The model learns from these, and is tested on them. The next one is drawn at random, so that the test is fair.",
    needsSetup() ?? [
      progress(labelled > advised ? `${labelled} labelled` : `${labelled} of ${advised} labelled`, meter(labelled, advised), advice,
        nextButton("label", "Label", !isEnough), labelled >= fewest && link("Go on to train", "#/train", isEnough ? "main" : "")),
      operationList("label", columns, inOrder(queues.label, rows)), legend(),
    ]);
}

export function review() {
  const { queues, operations, training: { model } } = app.study, rows = operations.filter((row) => row.model !== null);
  const [reviewed, begun, predicted] = ["reviewed", "in progress", "predicted"].map((each) => rows.filter(({ status }) => status === each).length);
  const confidence = ["Confidence", (row) => row.confidence && row.status !== "reviewed" && `${Math.round(100 * row.confidence)}%`, "number"];
  const columns = [COLUMNS.name("review"), COLUMNS.status, COLUMNS.length, confidence, COLUMNS.phases(), COLUMNS.remarks()];
  const left = `${predicted} predicted, and ${begun} in progress.${model && !model.needs_review ? " The model's durations can be used without review." : ""}`;
  const nothing = () => (model
    ? empty("There is nothing to review", "The model has not recognised any operation yet. Add recordings under Set up, and have them recognised.", link("Train", "#/train", "main"))
    : empty("There is nothing to review yet", "Once a model is trained, it gives the other operations their phases, and they are listed here.", link("Train", "#/train", "main")));
  return page("Review", "Check the model's phases, and correct them. The most doubtful operations come first. Each edit is saved at once.",
    needsSetup() ?? (!rows.length ? nothing() : [
      progress(`${reviewed} of ${reviewed + begun + predicted} reviewed`, meter(reviewed, reviewed + begun + predicted),
        queues.review.length ? left : "Every operation that the model has recognised is reviewed.",
        nextButton("review", "Review"), link("Go on to the results", "#/results", queues.review.length ? "" : "main")),
      operationList("review", columns, inOrder(queues.review, rows)), legend(),
    ]));
}

function agreement({ kappa, same: alike, operations, phases }) {
  const two = (number) => number?.toFixed(2) ?? "–";
  const columns = [
    ["Duration of", ({ phase }) => phase],
    ["Operations", (row) => row.operations, "number"],
    ["Mean absolute difference", ({ error }) => duration(error), "number"],
    ["Second minus first", ({ bias }) => signed(bias), "number"],
    ["95% limits of agreement", (row) => limits(row.limits), "number"],
    ["ICC(2,1)", ({ icc }) => two(icc), "number"],
  ];
  const alone = operations.filter(({ first, second: other }) => first === other).length;
  return card("Agreement",
    h("p", { id: "kappa" }, "Cohen's kappa is ", h("strong", two(kappa)), `. The reviewers gave ${Math.round(100 * alike)}% of the seconds the same phase, in ${counted(operations.length, "operation")}.`),
    alone > 0 && h("p.notice", `In ${alone} of them both reviews are under one name, which shows how consistent that person is, and not how well two agree.`),
    table("", columns, phases));
}

export async function second() {
  const { queues, operations } = app.study, found = await get("agreement");
  const rows = operations.filter((row) => ["labelled", "reviewed"].includes(row.status) || row.second_status !== "waiting");
  const kappas = new Map(found.operations?.map(({ id, kappa }) => [id, kappa]));
  const columns = [
    COLUMNS.name("second"),
    ["Second review", (row) => badge(row.clashes.includes("second") ? "clash" : row.second_status), "status"],
    COLUMNS.length,
    ["First reviewer", (row) => row.reviewer],
    ["Second reviewer", (row) => row.second_reviewer],
    ["Kappa", ({ id }) => kappas.get(id)?.toFixed(2), "number"],
  ];
  const done = rows.filter((row) => row.second_status === "done").length;
  const who = [`You are working as ${reviewer.name || "nobody yet"}. `, button("Change the reviewer", () => reviewer.change().then(app.refresh), { kind: "link" })];
  return page("Review twice", "Optional. A second reviewer labels some finished operations again, blind: without the first reviewer's phases, or the model's. This changes no duration.",
    needsSetup() ?? (!rows.length ? empty("No operation is finished yet", "Label or review some first.", link("Label", "#/label", "main")) : [
      progress(`${done} of ${rows.length} done twice`, meter(done, rows.length), who,
        nextButton("second", "Do"), link("Ask a colleague elsewhere", "#/share"), filePicker("Import their file", "import", importFiles, { multiple: true })),
      found.phases && agreement(found),
      operationList("second", columns, inOrder(queues.second, rows)),
    ]));
}
