// Step 3: training a model, and having it recognise the other operations.
import { app, card, empty, limits, link, needsSetup, page, table } from "../parts.js";
import { post } from "../server.js";

const STAGES = { starting: "Getting ready", training: "Training and testing the model", recognising: "Recognising the operations", ending: "Finishing" };
const send = (path) => () => post(path).then(app.refresh);
let showProgress = () => {};
addEventListener("activity", () => showProgress());

function running() {
  const [title, bar, text] = [h("h2"), h("progress"), h("p", { id: "progress" })];
  showProgress = () => {
    const { state, stage, share, time_left, text: step } = app.activity.training;
    title.textContent = state === "stopping" ? "Stopping" : STAGES[stage] ?? "";
    if (share) bar.value = share;
    else bar.removeAttribute("value");
    const isEnding = state === "stopping" || stage === "ending";
    text.textContent = isEnding ? "What is done so far is kept." : `${step ?? "Starting"}, ${time_left ?? "time left not known yet"}.`;
  };
  showProgress();
  return h("section.card.progress",
    h("div", title, bar, text, h("p.small", "You can go on labelling, or close the browser and the app. The computer must stay on.")),
    h("div.row", button("Stop", send("training/stop"), { id: "stop", disabled: app.activity.training.state === "stopping" })));
}

function idle() {
  const { labelled, fewest, advice, is_current, to_recognise, takes, model } = app.study.training, { state, problem, problems = [] } = app.activity.training;
  if (labelled < fewest) return empty("More operations need labels first", advice, link("Label", "#/label", "main"));
  const others = counted(to_recognise, "operation"), isDone = is_current && !to_recognise;
  const [title, label] = state === "stopped" && !isDone ? ["The work was stopped. It goes on from where it was", "Go on"]
    : isDone ? ["The model is up to date, and has recognised every operation"]
    : is_current ? [`${others} to recognise`, "Recognise"]
    : model ? [`There are new labels to learn from${to_recognise ? `, and ${others} to recognise` : ""}`, "Train again and recognise"]
    : [`Ready to learn from ${counted(labelled, "operation")}${to_recognise ? `, and to recognise ${to_recognise}` : ""}`, "Train and recognise"];
  const aside = model ? "A new model changes nothing that a person has labelled or reviewed." : "The first training fetches the network that reads the pictures, so it needs the internet once.";
  return [
    state === "failed" && h("p.notice.bad", { id: "problem" }, problem),
    problems.map((each) => h("p.notice", each)),
    h("section.card.progress", h("div", h("h2", title), h("p", advice), label && h("p.small", !is_current && `Training takes roughly ${takes}. `, aside)), h("div.row",
      label && button(label, send("training"), { id: "start", kind: "main" }),
      model && link("Go on to review", "#/review", label ? "" : "main"))),
  ];
}

function verdict({ id, made, operations, tested, accuracy, verdict: reason, needs_review, errors }) {
  const columns = [
    ["Phase", ({ phase }) => phase],
    ["Usually lasts", ({ usual }) => duration(usual), "number"],
    ["Off by, on average", ({ error }) => duration(error), "number"],
    ["95% of errors are expected from", (row) => limits(row.limits), "number"],
  ];
  return card(`Model ${id}`,
    h(needs_review ? "p.notice" : "p.notice.good", { id: "verdict" }, reason),
    h("p.small", `Trained on ${moment(made)}, on ${counted(operations, "operation")}. Tested on ${tested} without having seen them, it gave ${Math.round(accuracy)}% of the seconds the right phase.`),
    table("", columns, errors));
}

export function train() {
  const { model } = app.study.training, isRunning = ["running", "stopping"].includes(app.activity.training.state);
  return page("Train", "The model learns from the labelled and reviewed operations, and then gives the others their phases. It needs no graphics card.",
    needsSetup() ?? [isRunning ? running() : idle(), model && verdict(model)]);
}
