const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const confidence = Uint8Array.from(atob(data.confidence), (character) => character.charCodeAt(0));
const video = byId("video");
const whole = new Ribbon(byId("whole"), data), closeUp = new Ribbon(byId("close"), data);
const CLOSE_SECONDS = 180, GRIP_PIXELS = 6, PHASE_BAND_PIXELS = 26;
const storageKey = JSON.stringify([data.stamp, data.phases, data.seconds]);

let now = 0, drag = null, isKept = true;
// `replaces` has the times of the saves that these edits grew out of, so that a colleague's is never taken for one.
let { edits, changed, saved, replaces } = restore();

// The browser's edits hold, unless the page was made with a correction that is newer, or all were undone and the
// predictions are new.
function restore() {
  try {
    const kept = JSON.parse(localStorage.getItem(storageKey));
    const hasWork = kept && (kept.saved || kept.edits.done.length || kept.predicted === JSON.stringify(data.predicted));
    if (hasWork && !(data.saved && Date.parse(data.saved) > Math.max(kept.changed, kept.saved))) {
      return { replaces: [], ...kept, edits: new Edits(kept.edits.segments, data.seconds, kept.edits.done, kept.edits.undone) };
    }
  } catch {} // this browser keeps nothing, as `keep` will say
  const saved = data.saved ? Date.parse(data.saved) : 0;
  return { edits: new Edits(data.segments, data.seconds), changed: 0, saved, replaces: data.replaces };
}

function keep() {
  try {
    localStorage.setItem(storageKey, JSON.stringify({ edits, changed, saved, replaces, predicted: JSON.stringify(data.predicted) }));
  } catch {
    isKept = false;
  }
  showEdits();
}

function edit(change) {
  const before = JSON.stringify(edits.segments);
  change();
  if (JSON.stringify(edits.segments) === before) return showEdits();
  changed = Math.max(Date.now(), saved + 1);
  keep();
}

function save() {
  if (saved) replaces = [...replaces, new Date(saved).toISOString()];
  saved = Math.max(Date.now(), changed, saved + 1);
  const labels = { ...data.stamp, saved: new Date(saved).toISOString(), replaces, unit: "seconds", segments: edits.asLabels(data.phases) };
  const file = new Blob([JSON.stringify(labels, null, 1)], { type: "application/json" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: data.file }).click();
  keep();
}

function status() {
  if (changed > saved) return isKept ? "Edited, not yet saved" : "Edited. This browser keeps nothing, so save before you leave";
  if (!saved) return "Not reviewed";
  return saved === Date.parse(data.saved) ? "Reviewed" : "Saved. Put the file into corrections/";
}

function showEdits() {
  const options = edits.segments.map(({ start, phase }, index) => (
    new Option(`${clock(start)} · ${data.phases[phase]} · ${edits.end(index) - start} s`, start)
  ));
  byId("transitions").replaceChildren(...options);
  byId("undo").disabled = !edits.done.length;
  byId("redo").disabled = !edits.undone.length;
  byId("status").textContent = status();
  drawWhole();
  showNow();
}

function shownSegments() {
  if (!drag?.boundary) return edits.segments;
  return edits.segments.with(drag.boundary, { ...edits.segments[drag.boundary], start: now });
}

function drawWhole() {
  whole.clear();
  whole.drawPhases(shownSegments(), 0, PHASE_BAND_PIXELS, true);
  whole.drawPhases(data.predicted, 30, 12, false);
  whole.drawConfidence(confidence, 46, 26);
  whole.drawClock(73);
}

function showNow() {
  const index = edits.indexAt(now), { phase } = edits.segments[index];
  const part = data.parts.findLast(({ start }) => start <= now + 0.001);
  const predicted = data.predicted.findLast(({ start }) => start <= now).phase;
  byId("now").textContent = [
    `${clock(now)} of ${clock(data.seconds)}`,
    data.phases[phase],
    `model: ${data.phases[predicted]}, ${confidence[now]}%`,
    ...(part ? [`${part.name} at ${clock(Math.max(now - part.start, 0))}`] : []),
  ].join(" · ");
  byId("playhead").style.left = `${(100 * now) / data.seconds}%`;
  byId("transitions").selectedIndex = index;
  byId("doubtful").selectedIndex = data.doubtful.findIndex(([start, end]) => start <= now && now < end);
  [...byId("phases").children].forEach((button, each) => button.setAttribute("aria-pressed", each === phase));

  closeUp.span = Math.min(CLOSE_SECONDS, data.seconds);
  if (drag?.ribbon !== closeUp) closeUp.first = now - closeUp.span / 2; // it must not slide under the pointer
  closeUp.clear();
  closeUp.drawPhases(shownSegments(), 0, PHASE_BAND_PIXELS, true);
  closeUp.drawConfidence(confidence, 28, 12);
  closeUp.drawClock(41);
  closeUp.box("#d00", closeUp.x(now) - 1, 0, 2, 41);
}

function goTo(second) {
  if (second === undefined) return;
  now = Math.min(Math.max(Math.round(second), 0), data.seconds - 1);
  if (video) video.currentTime = now + 0.002; // just inside the frame that is due on the second
  showNow();
}

function jump(starts, isForwards) {
  goTo(isForwards ? starts.find((start) => start > now) : starts.findLast((start) => start < now));
}

function boundaryUnder(ribbon, event) {
  const index = edits.nearestBoundary(ribbon.secondAt(event));
  const isNear = Math.abs(ribbon.x(edits.segments[index].start) - event.offsetX) <= GRIP_PIXELS;
  return isNear && event.offsetY <= PHASE_BAND_PIXELS ? index : 0;
}

for (const ribbon of [whole, closeUp]) {
  const { canvas } = ribbon;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    video?.pause();
    const boundary = boundaryUnder(ribbon, event);
    drag = { ribbon, boundary, from: event.clientX };
    goTo(boundary ? edits.segments[boundary].start : ribbon.secondAt(event));
  };
  canvas.onpointermove = (event) => {
    if (!drag) {
      canvas.style.cursor = boundaryUnder(ribbon, event) ? "col-resize" : "pointer";
    } else if ((drag.hasMoved ||= Math.abs(event.clientX - drag.from) > 2)) {
      const second = Math.round(ribbon.secondAt(event));
      goTo(drag.boundary ? edits.withinReach(drag.boundary, second) : second);
      if (drag.boundary) drawWhole();
    }
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    const boundary = event.type === "pointerup" && drag?.hasMoved && drag.boundary;
    drag = null;
    if (boundary) edit(() => edits.moveBoundary(boundary, now));
    else showEdits();
  };
}

const setPhase = (phase) => edit(() => edits.setPhase(edits.indexAt(now), phase));
const transitions = () => edits.segments.map(({ start }) => start);
const doubts = data.doubtful.map(([start]) => start);
const buttons = {
  save,
  play: () => (video?.paused ? video.play().catch(() => {}) : video?.pause()), // a pause may cut it short
  move: () => edit(() => edits.moveBoundary(edits.nearestBoundary(now), now)),
  split: () => edit(() => edits.split(now)),
  "merge-back": () => edit(() => edits.merge(edits.indexAt(now), -1)),
  "merge-on": () => edit(() => edits.merge(edits.indexAt(now), 1)),
  undo: () => edit(() => edits.undo()),
  redo: () => edit(() => edits.redo()),
};
const keys = {
  " ": buttons.play,
  arrowleft: () => goTo(now - 1),
  arrowright: () => goTo(now + 1),
  "shift arrowleft": () => goTo(now - 10),
  "shift arrowright": () => goTo(now + 10),
  n: () => jump(transitions(), true),
  p: () => jump(transitions(), false),
  d: () => jump(doubts, true),
  "shift d": () => jump(doubts, false),
  b: buttons.move,
  s: buttons.split,
  m: buttons["merge-back"],
  "shift m": buttons["merge-on"],
  "ctrl z": buttons.undo,
  "ctrl shift z": buttons.redo,
  "ctrl y": buttons.redo,
  "ctrl s": save,
};

data.phases.forEach((name, phase) => {
  const [button, swatch, key] = ["button", "i", "kbd"].map((tag) => document.createElement(tag));
  swatch.style.background = data.colours[phase];
  button.append(swatch, name);
  button.onclick = () => setPhase(phase);
  if (phase < 9) {
    key.textContent = phase + 1;
    button.append(" ", key);
    keys[phase + 1] = keys[`shift ${phase + 1}`] = button.onclick; // some keyboards need Shift for digits
  }
  byId("phases").append(button);
});
for (const [id, action] of Object.entries(buttons)) byId(id)?.addEventListener("click", action);
for (const list of [byId("transitions"), byId("doubtful")]) list.onchange = list.onclick = () => list.value && goTo(Number(list.value));
byId("doubtful").append(...data.doubtful.map(([start, end]) => new Option(`${clock(start)} · ${end - start} s`, start)));

// A button that was clicked must not take the space bar from the video. One that was reached with Tab does.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
addEventListener("keydown", (event) => {
  const held = `${event.ctrlKey || event.metaKey ? "ctrl " : ""}${event.shiftKey ? "shift " : ""}`;
  const action = keys[held + event.key.toLowerCase()];
  if (!action || event.altKey || drag || (event.key === " " && event.target.closest("button"))) return;
  event.preventDefault();
  action();
});
addEventListener("storage", () => { // the same page in another tab
  ({ edits, changed, saved, replaces } = restore());
  showEdits();
});
addEventListener("resize", showEdits);
addEventListener("beforeunload", (event) => !isKept && changed > saved && event.preventDefault());

if (video) {
  video.ontimeupdate = () => {
    if (video.seeking || drag) return;
    now = Math.min(Math.floor(video.currentTime), data.seconds - 1);
    showNow();
  };
  video.onplay = video.onpause = () => (byId("play").firstChild.textContent = video.paused ? "Play " : "Pause ");
  video.onclick = buttons.play;
  video.onerror = () => (byId("no-video").hidden = false);
  if (video.error) video.onerror();
  byId("speed").onchange = (event) => (video.playbackRate = Number(event.target.value));
}
showEdits();
