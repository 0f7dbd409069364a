// The editor within the app. Each edit is sent at once, in order, and again until the server has confirmed it.
import { badge, editorLink, menu, reviewer, table, toast } from "./parts.js";
import { get, pause, post } from "./server.js";

const LISTS = { label: "Label", review: "Review", second: "Review twice" };
const ANOTHER_REASON = "Another reason";

function askForVideo(path) {
  return get(`${path}/video`).catch(({ message }) => ({ sources: [], problem: message }));
}

// The stretches in which two versions have different phases. A few seconds would not show in their stripes.
function differences(versions, seconds) {
  const starts = [...new Set(versions.flat().map(({ start }) => start))].sort((one, other) => one - other);
  const phasesAt = (second) => versions.map((segments) => segments.findLast(({ start }) => start <= second).phase);
  return starts.map((start, at) => ({ start, end: starts[at + 1] ?? seconds, ids: phasesAt(start) })).filter(({ ids }) => ids[0] !== ids[1]);
}

export class Workbench {
  static async open(mode, id) {
    if (!(await reviewer.needed())) return null;
    const playlist = askForVideo(`operations/${id}`); // meanwhile, since a long video takes longest to open
    return new Workbench(mode, id, await get(`operations/${id}`, { mode, reviewer: reviewer.name }), playlist);
  }

  constructor(mode, id, data, playlist) {
    Object.assign(this, { mode, id, data, playlist, path: `operations/${id}`, base: data.base, isDone: data.is_done, unsent: [] });
    this.editor = new Editor(data, {
      onEdit: (action) => this.save(action),
      onFinish: () => this.finish(),
      onSave: () => this.editor.say("Each edit is saved as you make it."),
      whenMissing: () => [h("p", "The video cannot be played just now."), h("p", button("Try again", () => this.loadVideo(), { kind: "main" }))],
    });
    this.status = h("span.state", { id: "status", role: "status" });
    this.notice = h("p.notice.across", { id: "notice", hidden: true, role: "alert" });
    this.remarks = h("p.notice.across.remarks");
    this.warn = (event) => (this.unsent.length || this.hasFailed) && event.preventDefault();
  }

  showIn(root) {
    const { data, mode } = this, isFirst = data.track === "first";
    this.finishWord = !isFirst ? "done" : data.model === null ? "labelled" : "reviewed";
    fill(root,
      h("header.bar",
        h("a.back", { href: `#/${mode}`, id: "list" }, LISTS[mode]),
        h("h1", { title: data.title }, data.title),
        !isFirst && h("span.badge", "blind"),
        this.status,
        button("History", () => this.showHistory(), { id: "history" }),
        isFirst && [button("Note", () => this.editNote(), { id: "note" }), button("Exclude", () => this.exclude(), { id: "exclude" })],
        button(data.prediction ? "Back to the model's phases" : "Start over", () => this.startOver(), { id: "revert" }),
        button("Skip", () => this.goOn(), { id: "next", title: "Open the next operation, and leave this one as it is" }),
        button(`Mark as ${this.finishWord}, and next`, () => this.finish(), { id: "finish", kind: "main", key: "Ctrl ⏎" })),
      this.remarks, this.notice, this.editor.element).className = "workbench";
    document.title = data.title;
    addEventListener("beforeunload", this.warn);
    this.editor.start();
    this.showStatus();
    this.loadVideo();
    const first = data.head?.segments && data.head.reviewer;
    if (!isFirst && first && first !== reviewer.name) this.tell(`This second review is by ${first}. You are working as ${reviewer.name}.`);
    if (data.clashes.length) this.sending = this.settle().finally(() => (this.sending = null));
  }

  async close() {
    this.editor.player.pause();
    await this.sending;
    this.isClosed = true;
    removeEventListener("beforeunload", this.warn);
    this.editor.close();
  }

  async loadVideo() {
    while (!this.isClosed) {
      const { sources, is_preparing, problem } = await (this.playlist ?? askForVideo(this.path));
      this.playlist = null;
      if (this.isClosed) return;
      const share = Math.floor((100 * (sources.at(-1)?.end ?? 0)) / this.data.seconds);
      const waiting = `Browsers cannot play this recording as it is, so a copy is being made. The first ${share}% can be played.`;
      this.editor.setSources(sources, problem || (is_preparing ? (share ? waiting : "Preparing the video…") : "The video ends before this second."));
      if (!is_preparing) return;
      await pause(500);
    }
  }

  tell(...content) {
    fill(this.notice, content).hidden = !content.length;
  }

  showStatus() {
    const { excluded, note } = this.data;
    const saved = this.isDone ? `Saved as ${this.finishWord}` : this.base ? "All edits are saved" : "";
    this.status.textContent = this.hasFailed ? "Not saved" : this.unsent.length ? "Saving…" : saved;
    this.status.classList.toggle("bad", Boolean(this.hasFailed));
    fill(this.remarks, excluded && h("strong", `Excluded: ${excluded}. `), note && `Note: ${note}`).hidden = !excluded && !note;
  }

  // Saving.

  save(action, changes = {}) {
    this.unsent.push({ ...this.editor.state, track: this.data.track, is_done: false, reviewer: reviewer.name, action, ...changes });
    this.showStatus();
    this.sending = (this.sending ?? Promise.resolve()).then(() => this.send());
    return this.sending;
  }

  // Tells whether all was saved as it was meant.
  async send() {
    while (this.unsent.length) {
      const [edit] = this.unsent;
      try {
        const { id, clashes } = await post(`${this.path}/edits`, { base: this.base, ...edit });
        this.unsent.shift();
        if (this.hasFailed) this.tell();
        this.hasFailed = false;
        if (!clashes) {
          [this.base, this.isDone] = [id, edit.is_done];
        } else if (this.unsent.length) {
          this.unsent = [{ ...this.unsent.at(-1), goes_on_from: id }]; // The last has all the others in it.
        } else {
          await this.settle();
          return false;
        }
        this.showStatus();
      } catch (error) {
        this.hasFailed = true;
        this.showStatus();
        this.tell(h("strong", "Your last edits are not saved. "), error.message, error.mayPass && " Keep this page open: it goes on trying.");
        if (error.mayPass) {
          await pause(1000);
        } else {
          this.unsent.length = 0;
          return false;
        }
      }
    }
    return true;
  }

  // Clashes.

  // What a revision shows, also one that went back to the beginning.
  stateOf({ segments, model }) {
    const { prediction } = this.data;
    if (segments) return { segments, model };
    return prediction ? { segments: prediction.segments, model: prediction.model } : { segments: [{ start: 0, phase: UNLABELLED.id }], model: null };
  }

  take(head) {
    for (const edit of this.unsent) edit.base ??= this.base; // These were made without knowing of it, and must clash.
    [this.base, this.isDone] = [head.id, Boolean(head.is_done)];
    this.editor.show(this.stateOf(head));
    this.tell();
    this.showStatus();
  }

  async lookForNews() {
    const { head, clashes } = await get(`${this.path}/standing`, { track: this.data.track }).catch(() => ({}));
    if (!head || this.unsent.length || this.isSettling) return;
    if (head.id > this.base) {
      this.tell(`${head.reviewer} has changed this operation in another tab or window. `, button("Show their phases", () => this.take(head), { id: "theirs" }));
    } else if (clashes.length) {
      this.tell(`${clashes.at(-1).reviewer} has other phases for this operation. `, button("Compare", () => this.settle()));
    }
  }

  async settle() {
    const { track, seconds, phases } = this.data;
    this.editor.player.pause();
    this.isSettling = true;
    try {
      for (;;) {
        const { head, clashes } = await get(`${this.path}/standing`, { track }), aside = clashes.at(-1);
        this.take(head);
        if (!aside) return;
        const version = (letter, revision) => h("div.version",
          h("p", h("strong", `${letter}: ${revision.reviewer} `), badge(revision.is_done ? "done" : "in progress"), h("span.small", ` ${moment(revision.time)} · ${revision.action}`)),
          stripes(this.stateOf(revision).segments, seconds, phases));
        const phaseIn = (at) => ({ ids }) => {
          const { colour, name } = phases.find(({ id }) => id === ids[at]) ?? UNLABELLED;
          return [swatch(colour), ` ${name}`];
        };
        const columns = [["They differ from", ({ start }) => clock(start)], ["For", ({ start, end }) => duration(end - start)], ["A", phaseIn(0)], ["B", phaseIn(1)]];
        const rows = differences([head, aside].map((each) => this.stateOf(each).segments), seconds);
        const takes_it = await ask("Two versions of this operation", [
          h("p", "B was made without knowing of A. Choose the one that stands. The other stays in the history."),
          version("A", head), version("B", aside),
          rows.length ? table("", columns, rows) : h("p", "Their phases are the same."),
        ], [{ label: "Decide later" }, { label: "Keep A", value: false }, { label: "Keep B", value: true, isRisky: true }], "wide");
        if (takes_it === undefined) return this.tell("This is version A. The clash is still open. ", button("Settle it", () => this.settle()));
        await post(`${this.path}/clashes/${aside.id}`, { track, base: head.id, takes_it, reviewer: reviewer.name });
      }
    } finally {
      this.isSettling = false;
    }
  }

  // The buttons above the editor.

  async finish() {
    if (this.isFinishing) return;
    this.isFinishing = true;
    try {
      if (!(await this.editor.isComplete())) return;
      const isSaved = (this.isDone && !this.unsent.length && !this.hasFailed) || await this.save(`Marked as ${this.finishWord}`, { is_done: true });
      if (!isSaved || !this.isDone) return;
      toast(`${this.data.title} is ${this.finishWord}.`);
      await this.goOn(true);
    } finally {
      this.isFinishing = false;
    }
  }

  // Labelling from nothing ends once there are enough operations to train on.
  async goOn(hasFinished) {
    await this.sending;
    const { queues, training } = await get("study"), queue = queues[this.mode];
    const next = [...queue.slice(queue.indexOf(this.id) + 1), ...queue].find((id) => id !== this.id);
    const isEnough = hasFinished && this.mode === "label" && training.labelled === training.advised;
    location.hash = next && !isEnough ? editorLink(this.mode, next) : `#/${this.mode}`;
  }

  async startOver() {
    const { prediction } = this.data, words = prediction ? "Went back to the model's phases" : "Started over";
    const title = prediction ? "Go back to the model's phases?" : "Remove all phases?";
    if (!(await ask(title, h("p", "The history keeps the present ones, and you can undo this."), [CANCEL, { label: "Yes", value: true }]))) return;
    this.editor.show(this.stateOf({}));
    this.save(words, { segments: null, model: null });
  }

  async showHistory() {
    await this.sending;
    const rows = await get(`${this.path}/history`, { track: this.data.track });
    const restore = async ({ id, time }, { target }) => {
      const { segments, model } = this.stateOf(await get(`revisions/${id}`));
      target.closest("dialog").close();
      this.editor.change(segments, `Went back to the phases of ${moment(time)}`, model);
    };
    const columns = [
      ["When", ({ time }) => moment(time), "when"],
      ["Who", (row) => row.reviewer],
      ["What", ({ action, clash }) => (clash ? `${action} (put aside, since it clashed)` : action)],
      ["", (row) => row.id && row.id !== this.base && button("Go back to this", (event) => restore(row, event)), "number"],
    ];
    await ask("History", rows.length ? table("", columns, rows) : h("p", "Nothing has been edited yet."), undefined, "wide");
  }

  async saveRemark(field, text) {
    const { theirs } = await post(`${this.path}/remarks`, { field, was: this.data[field], text, reviewer: reviewer.name });
    this.data[field] = theirs ?? text.trim();
    this.showStatus();
    if (theirs !== null) throw new Error(`Someone has changed this meanwhile, to “${theirs}”. Save again to put yours in its place.`);
  }

  editNote() {
    const field = h("textarea", { rows: 4, value: this.data.note, "aria-label": "Note", "data-first": "" });
    const why = h("p.small", "A note may hold names, so it is left out of exports with study ids.");
    return ask("Note", [field, why], [CANCEL, { label: "Save", act: () => this.saveRemark("note", field.value) }]);
  }

  exclude() {
    const { excluded, reasons } = this.data;
    let reason = !excluded ? reasons[0] : reasons.includes(excluded) ? excluded : ANOTHER_REASON;
    const typed = h("input", { type: "text", hidden: reason !== ANOTHER_REASON, value: reason === ANOTHER_REASON ? excluded : "", "aria-label": ANOTHER_REASON });
    const choose = (value) => (typed.hidden = (reason = value) !== ANOTHER_REASON);
    const act = () => {
      if (!typed.hidden && !typed.value.trim()) throw new Error("Please give the reason.");
      return this.saveRemark("excluded", typed.hidden ? reason : typed.value);
    };
    return ask("Exclude this operation", [
      h("p", "It then counts in no result, and no model learns from it. Its phases are kept."),
      h("p", menu([...reasons, ANOTHER_REASON].map((each) => [each, each]), reason, choose, { "aria-label": "Reason", "data-first": "" })), typed,
    ], [CANCEL, ...(excluded ? [{ label: "Include it again", act: () => this.saveRemark("excluded", "") }] : []), { label: "Exclude", act }]);
  }
}
