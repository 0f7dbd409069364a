// Step 7: videos that are safe to share, and a folder for a colleague elsewhere.
import { exportList, namingCheck, startExport } from "../exports.js";
import { importFiles } from "../imports.js";
import { COLUMNS, app, card, check, filePicker, menu, needsSetup, operationList, page } from "../parts.js";
import { get, pause, post } from "../server.js";

const chosen = new Set();
const KINDS = {
  blind: ["A folder for a colleague's blind second review", { kind: "colleague", is_blind: true }],
  review: ["A folder for a colleague to label or review", { kind: "colleague" }],
  videos: ["The videos, with the phases as subtitles", { kind: "videos" }],
};
const SMALLEST_SHARE = 0.01;
let kind = "blind";

// Rectangles are shares of the picture, so the layer that they lie on has the picture's own shape.
async function cover(operation) {
  const { seconds } = await get(`operations/${operation.id}`, { mode: "label" });
  const was = { own: operation.covers, shared: app.study.covers }, covers = [...was.own], shared = [...was.shared];
  const layer = h("div.covers", { id: "covers", hidden: true });
  const fit = () => {
    const { videoWidth, videoHeight } = player.video ?? {};
    if (!videoHeight) return;
    layer.style.setProperty("--shape", videoWidth / videoHeight);
    layer.hidden = false;
  };
  const player = new Player(seconds, fit, () => "The video cannot be played just now.");
  player.element.addEventListener("loadeddata", fit, true);
  const percent = (share) => `${100 * share}%`;
  const show = (...more) => fill(layer, [...shared, ...covers, ...more].map(([left, top, width, height]) => (
    h("i", { style: { left: percent(left), top: percent(top), width: percent(width), height: percent(height) } })
  )));
  const placeOf = ({ clientX, clientY }) => {
    const { left, top, width, height } = layer.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((share) => Math.min(Math.max(share, 0), 1));
  };
  const frame = h("div.frame", player.element, layer);
  frame.onpointerdown = (down) => {
    if (down.button !== 0 || layer.hidden) return;
    const [x, y] = placeOf(down), rectangle = (event) => {
      const [otherX, otherY] = placeOf(event);
      return [Math.min(x, otherX), Math.min(y, otherY), Math.abs(x - otherX), Math.abs(y - otherY)];
    };
    frame.setPointerCapture(down.pointerId);
    frame.onpointermove = (event) => show(rectangle(event));
    frame.onpointerup = (event) => {
      frame.onpointermove = frame.onpointerup = null;
      if (Math.min(...rectangle(event).slice(2)) > SMALLEST_SHARE) covers.push(rectangle(event));
      show();
    };
  };
  let isOpen = true, isForAll = false;
  const load = async () => {
    for (let isPreparing = true; isOpen && isPreparing; await pause(500)) {
      const { sources, is_preparing, problem } = await get(`operations/${operation.id}/video`);
      if (isOpen) player.setSources(sources, problem || "Preparing the video…");
      isPreparing = is_preparing;
    }
  };
  const act = () => post(`operations/${operation.id}/covers`, { was, covers: isForAll ? { own: [], shared: [...shared, ...covers] } : { own: covers, shared } });
  show();
  load();
  await ask(`Cover a name in ${operation.name}`, [
    h("p", "Drag a rectangle over each name or date. It is black throughout every exported video of this operation."),
    frame,
    h("input.scrubber", { type: "range", max: seconds - 1, value: 0, oninput: ({ target }) => player.seek(Number(target.value)), "aria-label": "Time" }),
    h("p", check("Cover the same place in all operations, also later ones", false, (value) => (isForAll = value))),
    h("div.row",
      shared.length > 0 && button("Remove those for all operations", () => ((shared.length = 0), show())),
      button("Remove this operation's own", () => ((covers.length = 0), show()))),
  ], [CANCEL, { label: "Save", act }], "wide");
  isOpen = false;
  player.close();
  await app.refresh();
}

export function share() {
  const operations = app.study.operations.filter(({ status }) => !["excluded", "failed"].includes(status));
  const picked = () => operations.filter(({ id }) => chosen.has(id)).map(({ id }) => id);
  const start = button("", () => startExport({ ...KINDS[kind][1], operations: picked() }), { id: "export", kind: "main" });
  const showCount = () => Object.assign(start, { disabled: !picked().length, textContent: picked().length ? `Export ${counted(picked().length, "operation")}` : "Choose operations below" });
  const pick = (...statuses) => () => {
    chosen.clear();
    for (const { id } of operations.filter(({ status }) => statuses.includes(status))) chosen.add(id);
    app.refresh();
  };
  const rectangles = ({ covers }) => covers.length + app.study.covers.length;
  const columns = [
    ["Operation", ({ id, name }) => check(name, chosen.has(id), (isChecked) => (chosen[isChecked ? "add" : "delete"](id), showCount()), { id: `choose-${id}` })],
    ["Study id", ({ study_id }) => study_id, "status"],
    COLUMNS.status,
    COLUMNS.length,
    ["Name in the picture", (row) => button(rectangles(row) ? `Covered by ${counted(rectangles(row), "rectangle")}` : "Cover it", () => cover(row), { kind: "link", id: `cover-${row.id}` })],
  ];
  showCount();
  return page("Share", "Exported videos have no sound and no metadata. What is marked as not surgery is black, and so is any name that you cover.",
    needsSetup() ?? [
      h("div.cards.two",
        card("Export videos",
          h("p", menu(Object.entries(KINDS).map(([name, [words]]) => [name, words]), kind, (value) => (kind = value), { id: "kind", "aria-label": "What to export" })),
          h("div.row", start, namingCheck())),
        card("What comes back, and what stays",
          h("p", "A colleague needs only a browser. Drop the file that they send back on this window. The key links study ids to names: keep it to yourself."),
          h("div.row", filePicker("Import a colleague's file", "import", importFiles, { multiple: true }), h("a.button", { href: "key.csv", download: "" }, "Download the key")))),
      exportList("videos", "colleague"),
      h("div.row.heading", h("h2.spacer", "Operations"), h("span.small", "Choose"),
        button("the finished", pick("labelled", "reviewed"), { id: "choose-finished" }), button("the predicted", pick("predicted")), button("none", pick())),
      operationList("share", columns, operations),
    ]);
}
