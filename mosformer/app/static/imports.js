// Importing files. They are first read on trial, and the user sees what would come of it.
import { app, check, legend, menu, reviewer, table, toast } from "./parts.js";
import { upload, waitFor } from "./server.js";

const OUTCOMES = {
  done: "Finished",
  open: "In progress",
  known: "The study has these phases already",
  clash: "Differs from the phases in the study. You will choose between them in the editor",
};
const YES_OR_NO = [["true", "yes"], ["false", "no"]];
const CHOICES = {
  unit: ["seconds", "frames", "milliseconds"].map((unit) => [unit, unit]),
  first_frame: [["0", "0"], ["1", "1"]],
  first_phase: [["0", "0"], ["1", "1"]],
  ends: [["inclusive", "inclusive"], ["exclusive", "exclusive"]],
  overlaps: [["later_wins", "later_wins: the later row counts"]],
  thousands: YES_OR_NO,
  change_points: YES_OR_NO,
};
const NOT_LABELS = /^\.|\.(mp4|m4v|avi|mov|mkv|mpe?g|m?ts|m2ts|wmv|webm|png|jpe?g|zip)$/i;

// A dropped folder gives all the files within it.
export async function droppedFiles(transfer) {
  const within = async (entry) => {
    if (entry.isFile) return new Promise((resolve, reject) => entry.file(resolve, reject));
    const reader = entry.createReader(), found = [];
    for (let some; (some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) found.push(...some);
    return Promise.all(found.map(within));
  };
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry());
  return entries.some((entry) => entry?.isDirectory) ? (await Promise.all(entries.filter(Boolean).map(within))).flat(Infinity) : [...transfer.files];
}

function typed(options) {
  const { fps, first_frame, thousands, change_points, not_phases } = options, asBoolean = (text) => text && text === "true";
  return {
    ...options,
    fps: fps && Number(fps.replace(",", ".")),
    first_frame: first_frame && Number(first_frame),
    thousands: asBoolean(thousands),
    change_points: asBoolean(change_points),
    not_phases: not_phases?.split(",").map((name) => name.trim()).filter(Boolean).map((name) => (name === '""' ? "" : name)),
  };
}

function optionFields(titles, options, set) {
  const field = ([name, title]) => h("label", title, name in CHOICES
    ? menu([["", "as the file shows"], ...CHOICES[name]], options[name], (value) => set(name, value), { name })
    : h("input", { type: "text", name, value: options[name] ?? "", placeholder: name === "fps" ? "that of the recording" : "", onchange: ({ target }) => set(name, target.value) }));
  return h("div.fields", titles.map(field));
}

export async function importFiles(chosen) {
  const files = chosen.filter(({ name }) => !NOT_LABELS.test(name));
  if (!files.length) return ask("Nothing to import", h("p", "These are no label files. To add recordings, choose their folder under Set up."));
  if (!(await reviewer.needed())) return;
  const options = { as_published: Boolean(app.study.published) };
  const send = (more) => upload("imports", files, { reviewer: reviewer.name, options: JSON.stringify(typed(options)), ...more });
  const content = h("div");
  let found, areOptionsOpen = false;
  const tryOut = async () => {
    found = await waitFor("Reading the files", send({ trial: "" }));
    const set = (name, value) => ((options[name] = value), tryOut());
    const columns = [
      ["Operation", ({ name }) => name],
      ["Phases", ({ segments, seconds }) => stripes(segments, seconds, app.study.phases), "course"],
      ["Will be", ({ outcome }) => OUTCOMES[outcome], "small"],
    ];
    const gaps = [["", "are left for me to label"], ["not surgery", "are not surgery"]];
    const ontoggle = ({ target }) => (areOptionsOpen = target.open);
    fill(content,
      found.problems.map((problem) => h("p.notice", problem)),
      found.ids > 0 && h("p.notice.good", `The key gives ${counted(found.ids, "operation")} their study ids. Earlier exports keep the ids that they have.`),
      found.rows.length > 0 && [table("list", columns, found.rows), legend()],
      found.has_labels && [
        (options.gaps || found.rows.some(({ outcome }) => outcome === "open"))
          && h("p", h("label", "Seconds without a label ", menu(gaps, options.gaps, (value) => set("gaps", value), { id: "gaps" }))),
        h("details", { open: areOptionsOpen || !found.rows.length, ontoggle }, h("summary", "Options for reading the files"),
          app.study.published && check("They are laid out as the published dataset's", options.as_published, (value) => set("as_published", value)),
          optionFields(found.options, options, set)),
      ]);
  };
  await tryOut();
  const act = async () => {
    if (!found.rows.length && !found.ids) throw new Error("Nothing in these files can be imported yet.");
    return waitFor("Importing", send({}));
  };
  const done = await ask(`Import ${files.length === 1 ? files[0].name : `${files.length} files`}`, content, [CANCEL, { label: "Import", act }], "wide");
  if (!done) return;
  const clashes = done.rows.filter(({ outcome }) => outcome === "clash").length;
  toast(`${counted(done.rows.length || done.ids, "operation")} imported.${clashes ? ` ${clashes} marked “clash” need your choice.` : ""}`);
  await app.refresh();
}
