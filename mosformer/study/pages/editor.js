// The editor of an operation's phases. It saves nothing itself: `onEdit` hears of each edit, with words for the history.
"use strict";

const SPEEDS = [1, 2, 4, 8, 16];
const PHASE_KEYS = "123456789QWERTUIOAGHJKL", NOT_SURGERY_KEY = "0";
const SPANS = [15, 30, 60, 120, 300, 600, 1200, 2400, 4800, 9600, 19200], USUAL_SPAN = 300;
const BAND_PIXELS = 26, GRIP_PIXELS = 6, SLIP_PIXELS = 8;
const SAME_JUMP_MILLISECONDS = 2500;

class Editor {
  constructor(data, { onEdit, onFinish, onSave, whenMissing }) {
    Object.assign(this, { data, onEdit, onFinish, onSave, now: 0, drag: null, closing: new AbortController() });
    this.edits = new Edits({ segments: data.segments, model: data.model }, data.seconds);
    this.phases = new Map([...data.phases, UNLABELLED].map((phase) => [phase.id, phase]));
    this.percents = data.prediction && Uint8Array.from(atob(data.prediction.percents), (letter) => letter.charCodeAt(0));
    this.player = new Player(data.seconds, () => this.showNow(), whenMissing);
    this.whole = new Ribbon("whole", "The whole operation", data.seconds);
    this.closeUp = new Ribbon("close", "The close-up", data.seconds);
    this.strip = new Strip(data.seconds, this.player);
    this.spans = [...SPANS.filter((span) => span < data.seconds), data.seconds];
    this.closeUp.span = Math.min(USUAL_SPAN, data.seconds);
    this.keys = new Map();
    this.element = h("div.editor", this.phasePanel(), this.screen(), this.lists(), this.tools(), this.timelines());
    this.listen();
  }

  get state() {
    return this.edits.state;
  }

  // It must be on the page by now, since the canvases take their sizes from there.
  start() {
    this.showEdits();
    this.sizes = new ResizeObserver(() => {
      this.look(this.closeUp.first);
      this.draw();
    });
    this.sizes.observe(this.whole.element);
  }

  close() {
    this.closing.abort();
    this.sizes.disconnect();
    this.player.close();
    this.strip.close();
  }

  setSources(sources, gap) {
    this.player.setSources(sources, gap);
    this.strip.videos.sources = sources;
    this.strip.draw();
  }

  // The parts of the page.

  command(id, label, key, action, title = "") {
    const names = { Space: " ", "←": "arrowleft", "→": "arrowright", "−": "-" };
    this.keys.set(key.split(" ").map((word) => names[word] ?? word.toLowerCase()).join(" "), action);
    return button(label, action, { id, key, title });
  }

  phasePanel() {
    const keys = [...PHASE_KEYS];
    this.phaseButtons = this.data.phases.map(({ id, name, colour, isSurgery }) => {
      const key = isSurgery ? keys.shift() : NOT_SURGERY_KEY;
      if (key) this.keys.set(key.toLowerCase(), () => this.begin(id)).set(`shift ${key.toLowerCase()}`, () => this.rename(id));
      const label = [swatch(colour), h("span.name", name)], onclick = (event) => (event.shiftKey ? this.rename(id) : this.begin(id));
      return button(label, onclick, { key, title: name, "data-phase": id });
    });
    return h("section.phases", h("h2", "Which phase begins here?"), h("div.scrolls", this.phaseButtons),
      h("p.small", "It lasts until the next boundary. With Shift, it takes the whole segment."));
  }

  screen() {
    const { player } = this, step = (seconds) => () => this.goTo(player.second + seconds);
    const toggle = () => (player.isPlaying ? player.pause() : player.play());
    const faster = (steps) => () => player.setRate(SPEEDS[SPEEDS.indexOf(player.rate) + steps] ?? player.rate);
    const fullScreen = () => (document.fullscreenElement ? document.exitFullscreen() : this.stage.requestFullscreen());
    this.keys.set("arrowup", faster(1)).set("arrowdown", faster(-1)).set("shift arrowleft", step(-10)).set("shift arrowright", step(10));
    this.caption = h("output.caption", { id: "now" });
    this.hint = h("div.hint", { role: "status", hidden: true });
    this.stage = h("div.stage", { onclick: (event) => event.target.matches("video") && toggle() }, player.element, this.caption, this.hint);
    this.playButton = this.command("play", h("span", "Play"), "Space", toggle);
    this.speedButtons = SPEEDS.map((rate) => button(`${rate}×`, () => player.setRate(rate), { title: "↑ is faster, and ↓ slower" }));
    return h("section.screen", this.stage, h("div.row",
      this.playButton,
      h("div.joined", this.command("back", "−1 s", "←", step(-1), "With Shift, ten"), this.command("on", "+1 s", "→", step(1), "With Shift, ten")),
      h("div.joined", { id: "speeds", role: "group", "aria-label": "Speed" }, this.speedButtons),
      h("span.spacer"),
      this.command("full-screen", "Full screen", "F", fullScreen)));
  }

  lists() {
    const doubts = this.data.prediction?.doubtful ?? [], starts = () => this.edits.segments.map(({ start }) => start);
    const onclick = ({ target }) => target.closest("button") && this.jumpTo(Number(target.closest("button").value));
    const list = (id) => h("div.scrolls.times", { id, onclick });
    const steps = (id, [back, on], times) => h("div.joined",
      this.command(`previous-${id}`, "‹", back, () => this.jump(times(), -1), "Previous"),
      this.command(`next-${id}`, "›", on, () => this.jump(times(), 1), "Next"));
    this.segmentList = list("segments");
    const rows = doubts.map(([start, end]) => h("button", { value: start }, h("time", clock(start)), h("span.name"), duration(end - start)));
    return h("aside",
      this.data.flags.length > 0 && h("p.notice.flags", `Flagged: ${this.data.flags.join("; ")}`),
      h("div.row", h("h2.spacer", "Segments"), steps("segment", ["P", "N"], starts)),
      this.segmentList,
      doubts.length > 0 && [
        h("div.row", h("h2.spacer", "Doubtful"), steps("doubt", ["Shift D", "D"], () => doubts.map(([start]) => start))),
        fill(list("doubtful"), rows),
      ]);
  }

  tools() {
    const { edits } = this, merge = (side) => () => {
      const index = edits.indexAt(this.player.second);
      this.change(edits.merged(index, side), `Merged the segment at ${clock(edits.segments[index].start)} into its neighbour`);
    };
    const redo = () => edits.redo() && this.edited("Redid an edit");
    this.undoButton = this.command("undo", "Undo", "Ctrl Z", () => edits.undo() && this.edited("Undid an edit"));
    this.redoButton = this.command("redo", "Redo", "Ctrl Y", redo);
    this.keys.set("ctrl shift z", redo).set("ctrl enter", this.onFinish).set("ctrl s", this.onSave);
    for (const key of ["=", "shift +"]) this.keys.set(key, () => this.zoom(-1)); // as + is typed on many keyboards
    return h("section.row.tools",
      this.command("move", "Move nearest boundary here", "B", () => this.move(edits.nearestBoundary(this.player.second), this.player.second)),
      h("div.joined", this.command("merge-back", "Merge into previous", "M", merge(-1)), this.command("merge-on", "into next", "Shift M", merge(1))),
      h("div.joined", this.undoButton, this.redoButton),
      h("span.spacer"),
      h("div.joined", this.command("zoom-in", "Closer", "+", () => this.zoom(-1)), this.command("zoom-out", "Wider", "−", () => this.zoom(1))));
  }

  timelines() {
    this.window = h("i.window");
    this.whole.element.append(this.window);
    this.whole.element.classList.toggle("with-model", Boolean(this.percents));
    return h("section.timelines",
      h("div.labels", h("span", "Phases"), this.percents && [h("span.small", "Model"), h("span.small", "Confidence")]), this.whole.element,
      h("div.labels", h("span", "Close-up")), h("div", this.closeUp.element, this.strip.element));
  }

  // Edits.

  begin(phase) {
    const second = this.player.second, { name } = this.phases.get(phase), words = `${name} begins at ${clock(second)}`;
    this.say(this.change(this.edits.begun(second, phase), words) ? words : `This is ${name} already. B moves a boundary here.`);
  }

  rename(phase) {
    const index = this.edits.indexAt(this.player.second), { start } = this.edits.segments[index];
    this.change(this.edits.renamed(index, phase), `Gave the segment at ${clock(start)} to ${this.phases.get(phase).name}`);
  }

  move(index, second) {
    const moved = this.edits.moved(index, second), { start, phase } = moved[index];
    this.change(moved, `Moved the start of ${this.phases.get(phase).name} to ${clock(start)}`);
  }

  change(segments, words, model) {
    const hasChanged = this.edits.change(segments, model);
    if (hasChanged) this.edited(words);
    else this.showEdits();
    return hasChanged;
  }

  edited(words) {
    this.showEdits();
    this.onEdit(words);
  }

  // Shows phases that were saved already. They can be undone, which is then an edit.
  show({ segments, model }) {
    this.edits.change(segments, model);
    this.showEdits();
  }

  // Tells whether every second has a phase, after offering to mark the others as not surgery.
  async isComplete() {
    const { edits } = this, isOpen = ({ phase }) => phase === UNLABELLED.id, first = edits.segments.find(isOpen);
    if (!first) return true;
    this.player.pause();
    const seconds = edits.segments.reduce((sum, each, index) => sum + isOpen(each) * (edits.end(index) - each.start), 0);
    const text = `${duration(seconds)} of this operation have no phase, from ${clock(first.start)} on.`;
    const choices = [{ label: "Show me" }, { label: "They are not surgery", value: true }];
    if (!(await ask("Some seconds have no phase", h("p", text), choices))) return void this.goTo(first.start);
    const { id } = this.data.phases.find(({ isSurgery }) => !isSurgery);
    return this.change(edits.segments.map((each) => (isOpen(each) ? { ...each, phase: id } : each)), "Marked the rest as not surgery");
  }

  // Moving about.

  goTo(second) {
    this.player.seek(Math.min(Math.max(Math.round(second), 0), this.data.seconds - 1));
  }

  jumpTo(second) {
    this.lastJump = { second, at: performance.now() };
    this.goTo(second);
    this.look(second - this.closeUp.span / 2);
  }

  // While the video plays it has left a boundary as soon as it got there, so a second press counts from that boundary.
  jump(times, direction) {
    const isRepeated = this.player.isPlaying && performance.now() - this.lastJump?.at < SAME_JUMP_MILLISECONDS;
    const from = isRepeated && direction < 0 ? Math.min(this.lastJump.second, this.player.second) : this.player.second;
    const to = direction > 0 ? times.find((time) => time > from) : times.findLast((time) => time < from);
    if (to !== undefined) this.jumpTo(to);
    this.markedRow.scrollIntoView({ block: "nearest" });
  }

  zoom(steps) {
    this.closeUp.span = this.spans[this.spans.indexOf(this.closeUp.span) + steps] ?? this.closeUp.span;
    this.look(this.now - this.closeUp.span / 2);
  }

  // The close-up stands still until the video leaves it, so that nothing slides away under the pointer.
  look(first) {
    const { closeUp, strip, data: { seconds } } = this, { span } = closeUp;
    closeUp.first = Math.round(Math.min(Math.max(first, 0), seconds - span));
    Object.assign(strip, { first: closeUp.first, span }).draw();
    Object.assign(this.window.style, { left: `${(100 * closeUp.first) / seconds}%`, width: `${(100 * span) / seconds}%` });
    this.drawRibbon(closeUp);
    strip.point(this.now);
  }

  // Showing.

  say(text) {
    Object.assign(this.hint, { textContent: text, hidden: false });
    clearTimeout(this.hintTimer);
    this.hintTimer = setTimeout(() => (this.hint.hidden = true), 2500);
  }

  showEdits() {
    const { edits } = this;
    fill(this.segmentList, edits.segments.map(({ start, phase }, index) => {
      const { name, colour } = this.phases.get(phase);
      return h("button", { value: start, title: name }, h("time", clock(start)), swatch(colour), h("span.name", name), duration(edits.end(index) - start));
    }));
    this.undoButton.disabled = !edits.done.length;
    this.redoButton.disabled = !edits.undone.length;
    this.shown = null;
    this.draw();
    this.showNow();
  }

  draw() {
    const { whole, percents, data: { prediction } } = this;
    this.drawRibbon(whole);
    this.drawRibbon(this.closeUp);
    if (!percents) return;
    whole.drawPhases(prediction.segments, this.phases, BAND_PIXELS + 3, 9);
    whole.drawConfidence(percents, prediction.doubtBelow, BAND_PIXELS + 14, 15);
  }

  drawRibbon(ribbon) {
    const { drag, edits } = this;
    ribbon.clear();
    ribbon.drawPhases(drag?.boundary && drag.hasMoved ? edits.moved(drag.boundary, this.now) : edits.segments, this.phases, 0, BAND_PIXELS);
    ribbon.drawClock(ribbon.height - 15);
    ribbon.point(this.now);
  }

  showNow() {
    const { player, closeUp, data } = this, now = player.second, shown = [now, player.isPlaying, player.rate].join();
    if (shown === this.shown) return;
    Object.assign(this, { now, shown });
    const index = this.edits.indexAt(now), phase = this.phases.get(this.edits.segments[index].phase);
    const part = data.parts.findLast(({ start }) => start <= now + INSIDE_THE_FRAME);
    const predicted = data.prediction?.segments.findLast(({ start }) => start <= now);
    fill(this.caption, swatch(phase.colour), [
      phase.name,
      `${clock(now)} of ${clock(data.seconds)}`,
      predicted && `model: ${this.phases.get(predicted.phase).name}, ${this.percents[now]}%`,
      part?.name,
    ].filter(Boolean).join(" · "));
    this.playButton.firstChild.textContent = player.isPlaying ? "Pause" : "Play";
    this.speedButtons.forEach((each, place) => each.setAttribute("aria-pressed", SPEEDS[place] === player.rate));
    this.phaseButtons.forEach((each, place) => each.setAttribute("aria-pressed", data.phases[place] === phase));
    this.markSegment(this.segmentList.children[index]);
    const hasLeft = now < closeUp.first || now >= closeUp.first + closeUp.span;
    if (hasLeft && this.drag?.timeline !== closeUp) this.look(now - closeUp.span * (player.isPlaying ? 0.1 : 0.5));
    for (const timeline of [this.whole, closeUp, this.strip]) timeline.point(now);
  }

  // The list follows the video, except while the pointer is over it.
  markSegment(row) {
    if (row === this.markedRow) return;
    this.markedRow?.removeAttribute("aria-current");
    (this.markedRow = row).setAttribute("aria-current", "true");
    if (!this.segmentList.matches(":hover")) row.scrollIntoView({ block: "nearest" });
  }

  // Mouse and keys.

  listen() {
    const { signal } = this.closing;
    for (const ribbon of [this.whole, this.closeUp]) {
      ribbon.canvas.onpointerdown = (event) => this.press(ribbon, event);
      ribbon.canvas.onpointermove = (event) => this.pull(ribbon, event);
      ribbon.canvas.onpointerup = () => this.release(true);
      ribbon.canvas.onpointercancel = () => this.release(false);
    }
    this.strip.canvas.onclick = (event) => this.goTo(Math.ceil(this.strip.secondAt(event) - 2 * AFTER_A_KEY_FRAME));
    // A button that was clicked must not take the space bar from the video. One that was reached with Tab does.
    addEventListener("click", ({ detail, target }) => detail && !target.closest("dialog") && target.closest("button")?.blur(), { signal, capture: true });
    addEventListener("keydown", (event) => this.type(event), { signal });
  }

  boundaryUnder(ribbon, event) {
    const index = this.edits.nearestBoundary(ribbon.secondAt(event));
    const isNear = Math.abs(ribbon.x(this.edits.segments[index].start) - event.offsetX) <= GRIP_PIXELS;
    return isNear && event.offsetY <= BAND_PIXELS ? index : 0;
  }

  press(timeline, event) {
    if (event.button !== 0 || event.ctrlKey) return; // On a Mac, that is the right button.
    timeline.canvas.setPointerCapture(event.pointerId);
    const boundary = this.boundaryUnder(timeline, event), pointed = timeline.secondAt(event);
    const start = boundary ? this.edits.segments[boundary].start : pointed;
    this.drag = { timeline, boundary, start, offset: start - pointed, x: event.clientX, wasPlaying: this.player.isPlaying };
    this.player.pause();
    this.goTo(start);
  }

  pull(timeline, event) {
    const { drag } = this;
    if (!drag) {
      timeline.canvas.style.cursor = this.boundaryUnder(timeline, event) ? "col-resize" : "pointer";
    } else if ((drag.hasMoved ||= Math.abs(event.clientX - drag.x) > SLIP_PIXELS)) {
      const second = Math.round(timeline.secondAt(event) + drag.offset);
      this.goTo(drag.boundary ? this.edits.withinReach(drag.boundary, second) : second);
      if (drag.boundary) this.draw();
    }
  }

  release(isMeant) {
    const { drag } = this;
    if (!drag) return;
    this.drag = null;
    if (!isMeant) this.goTo(drag.start);
    if (isMeant && drag.boundary && drag.hasMoved) this.move(drag.boundary, this.now);
    else this.draw();
    if (drag.wasPlaying) this.player.play();
  }

  type(event) {
    const { target } = event, isForAControl = [" ", "Enter"].includes(event.key) && !event.ctrlKey && target.closest("button, a");
    if (this.drag) return void (event.key === "Escape" && this.release(false));
    if (event.altKey || isForAControl || target.closest("input, select, textarea") || document.querySelector("dialog[open]")) return;
    // A digit goes by its place on the keyboard, since Shift or the keyboard's language changes its character.
    const key = /^Digit\d$/.test(event.code) ? event.code.at(-1) : event.key.toLowerCase();
    const action = this.keys.get(`${event.ctrlKey || event.metaKey ? "ctrl " : ""}${event.shiftKey ? "shift " : ""}${key}`);
    if (!action) return;
    event.preventDefault();
    action();
  }
}
