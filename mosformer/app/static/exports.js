// Starting exports, and listing them.
import { app, card, check, meter } from "./parts.js";
import { post } from "./server.js";

// Names that were wanted in one export must not slip into the next.
let withNames = false;
addEventListener("hashchange", () => (withNames = false));

const KINDS = { results: "Results", videos: "Videos", colleague: "Folder for a colleague" };
let bars = new Map();
addEventListener("activity", () => {
  for (const { id, text, share } of app.activity.tasks.filter((task) => bars.has(task.id))) {
    const [words, bar] = bars.get(id);
    [words.textContent, bar.value] = [text, share];
  }
});

export function namingCheck() {
  return check("Use study ids in place of names", !withNames, (isChecked) => (withNames = !isChecked), { id: "study-ids" });
}

export async function startExport(request) {
  const { unreviewed } = await post("exports", { ...request, with_names: withNames });
  if (unreviewed) {
    const text = [
      h("p", "Nobody has marked what is not surgery in these operations. Their videos may show faces or names, such as when the camera is outside the body:"),
      h("p.notice", unreviewed.join(", ")),
    ];
    const choices = [CANCEL, { label: "Export them all the same", value: true, isRisky: true }];
    if (!(await ask("These videos may show faces or names", text, choices))) return;
    await post("exports", { ...request, with_names: withNames, accepts_unreviewed: true });
  }
  withNames = false;
  await app.refresh();
  document.getElementById("exports")?.scrollIntoView({ block: "nearest", behavior: "smooth" });
}

export function exportList(...kinds) {
  const isListed = ({ kind }) => kinds.includes(kind), tasks = app.activity.tasks.filter(isListed), done = app.study.exports.filter(isListed);
  bars = new Map(tasks.filter((task) => task.is_running).map(({ id, text, share }) => [id, [h("p", text), meter(share, 1)]]));
  const failed = tasks.filter(({ problem }) => problem).map(({ problem }) => h("p.notice.bad", `The export failed. ${problem}`));
  const entries = done.map(({ id, kind, made, summary, files, path }) => h("div.export",
    h("div", h("strong", KINDS[kind]), ` · ${moment(made)} · ${summary}`, h("p.small", path)),
    h("div.row",
      kind === "results" && files.map((name) => h("a", { href: `exports/${id}/${encodeURIComponent(name)}`, download: "" }, name)),
      h("a.button", { href: `exports/${id}.zip`, download: "" }, "Download all"))));
  if (!bars.size && !failed.length && !entries.length) return null;
  return Object.assign(card("Exports", [...bars.values()], failed, entries), { id: "exports" });
}
