// The frame of the app: its steps, which screen is shown, and keeping that up to date.
import { importFiles, droppedFiles } from "./imports.js";
import { app, empty, link, reviewer, withStatus } from "./parts.js";
import { attachGroups, results } from "./screens/results.js";
import { label, review, second } from "./screens/lists.js";
import { setup } from "./screens/setup.js";
import { share } from "./screens/share.js";
import { train } from "./screens/train.js";
import { get, pause, post } from "./server.js";
import { Workbench } from "./workbench.js";

const root = document.getElementById("root");
// Each step has a title, a screen, and a way to tell whether it is done.
const STEPS = {
  setup: ["Set up", setup, ({ phases, operations }) => phases.length > 1 && operations.length],
  label: ["Label", label, ({ training }) => training.labelled >= training.advised],
  train: ["Train", train, ({ training }) => training.model && !withStatus("unlabelled").length],
  review: ["Review", review, () => withStatus("reviewed").length && !withStatus("predicted", "in progress").length],
  second: ["Review twice", second, ({ operations }) => operations.some((each) => each.second_status === "done")],
  results: ["Results", results, ({ exports }) => exports.some(({ kind }) => kind === "results")],
  share: ["Share", share, ({ exports }) => exports.some(({ kind }) => kind !== "results")],
};
const offline = h("p.notice.bad.across", { hidden: true, role: "alert" });
let workbench, shownHash, turn = 0, isPointerDown = false, hasQuit = false, heard = "";

function firstStep() {
  const { training } = app.study;
  return !STEPS.setup[2](app.study) ? "setup" : training.model ? "review" : app.activity.training.state === "idle" ? "label" : "train";
}

async function quit() {
  const isTraining = app.activity.training.state === "running";
  const isExporting = app.activity.tasks.some(({ kind, is_running }) => is_running && kind !== "measure");
  const text = `All your work is saved.${isTraining ? " The training goes on." : ""}${isExporting ? " The export that is under way is given up." : ""}`;
  if (!(await ask("Close the study?", h("p", text), [CANCEL, { label: "Close it", value: true }]))) return;
  await post("quit");
  hasQuit = true;
  fill(root, h("main.sheet", empty("The study is closed", `To open it again, start the file “Open the study” in ${app.study.path}.`)));
}

function navigation(current) {
  const steps = Object.entries(STEPS).map(([name, [title, , isDone]], index) => {
    const isBusy = name === "train" && app.activity.training.state === "running";
    const mark = isBusy ? h("b.working") : isDone(app.study) ? h("b.done", "✓") : h("b", index + 1);
    return h("a", { href: `#/${name}`, id: `step-${name}`, "aria-current": name === current && "page" }, mark, title);
  });
  return h("header.bar.top",
    h("strong.name", { title: app.study.path }, app.study.name),
    h("nav", { "aria-label": "The steps of the study" }, steps),
    h("div.row",
      button(h("span.name", reviewer.name || "Your name"), () => reviewer.change().then(show), { id: "reviewer", title: "Who is working" }),
      button("Close", quit, { id: "quit" })));
}

async function show() {
  const own = ++turn, [, name, id] = location.hash.split("/");
  if (workbench) {
    await workbench.close();
    workbench = null;
  }
  try {
    if (id && name in STEPS) {
      const opened = await Workbench.open(name, Number(id));
      if (own !== turn) return;
      if (!opened) return location.replace(`#/${name}`);
      (workbench = opened).showIn(root);
    } else {
      const activity = await get("activity"), study = await get("study", { reviewer: reviewer.name });
      if (own !== turn) return;
      Object.assign(app, { study, activity });
      if (!(name in STEPS)) return location.replace(`#/${firstStep()}`);
      const content = await STEPS[name][1]();
      while (isPointerDown) await pause(30); // A click is lost if its button is replaced under it.
      if (own !== turn) return;
      heard = digest(activity);
      const focused = document.activeElement?.id;
      fill(root, navigation(name), offline, h("main.sheet", { id: name }, content)).className = "";
      document.getElementById(focused)?.focus({ preventScroll: true });
      document.title = `${STEPS[name][0]} · ${study.name}`;
      document.getElementById("disclaimer").textContent = study.disclaimer;
    }
  } catch (error) {
    if (own !== turn) return;
    fill(root, h("main.sheet", empty("This cannot be opened", error.message, link("Back", `#/${id ? name : "setup"}`, "main")))).className = "";
  }
  if (shownHash !== location.hash) scrollTo(0, 0);
  shownHash = location.hash;
}

// What a screen follows from. Progress is not among it, since that is shown in place.
function digest({ changes, training, tasks }) {
  return JSON.stringify([changes, training.state, tasks.map(({ id, is_running }) => [id, is_running])]);
}

async function keepUpToDate() {
  while (!hasQuit) {
    await pause(1000);
    try {
      app.activity = await get("activity");
      offline.hidden = true;
    } catch (error) {
      fill(offline, error.message).hidden = false;
      continue;
    }
    dispatchEvent(new Event("activity"));
    const isInUse = isPointerDown || document.querySelector("dialog[open], select:focus, input[type=search]:focus");
    if (heard === digest(app.activity) || hasQuit) continue;
    if (workbench) {
      heard = digest(app.activity);
      workbench.lookForNews();
    } else if (!isInUse && !location.hash.split("/")[2]) await show();
  }
}

app.refresh = show;
addEventListener("hashchange", show);
addEventListener("pointerdown", () => (isPointerDown = true));
for (const name of ["pointerup", "pointercancel", "change", "contextmenu", "blur"]) addEventListener(name, () => (isPointerDown = false));
addEventListener("unhandledrejection", ({ reason }) => ask("That did not work", h("p", reason.message)));
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.toggle("dropping", event.dataTransfer.types.includes("Files") && !workbench);
});
addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
addEventListener("drop", async (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  if (workbench || document.querySelector("dialog[open]")) return;
  const files = await droppedFiles(event.dataTransfer);
  const isASheet = location.hash === "#/results" && files.length === 1 && !/\.json$/i.test(files[0].name);
  if (files.length) await (isASheet ? attachGroups : importFiles)(files);
});
await show();
keepUpToDate();
