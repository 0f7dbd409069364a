// An operation's phases, and the edits to them. A segment is {start, phase}, and lasts until the next one starts.
// No two neighbours ever have the same phase. `model` says which model's phases these began as, if any.
"use strict";

class Edits {
  constructor(state, seconds) {
    Object.assign(this, { state, seconds, done: [], undone: [] });
  }

  get segments() {
    return this.state.segments;
  }

  indexAt(second) {
    return Math.max(this.segments.findLastIndex((segment) => segment.start <= second), 0);
  }

  end(index) {
    return this.segments[index + 1]?.start ?? this.seconds;
  }

  // The index of the segment that starts there, or 0 if there is only one segment.
  nearestBoundary(second) {
    const before = this.indexAt(second), after = before + 1;
    if (after === this.segments.length) return before;
    return before && second - this.segments[before].start <= this.segments[after].start - second ? before : after;
  }

  // Both neighbours keep at least a second.
  withinReach(index, second) {
    return Math.min(Math.max(second, this.segments[index - 1].start + 1), this.end(index) - 1);
  }

  // Each of these four returns the segments as they would be, for `change`.
  moved(index, second) {
    return index ? this.segments.with(index, { ...this.segments[index], start: this.withinReach(index, second) }) : this.segments;
  }

  renamed(index, phase) {
    return this.segments.with(index, { ...this.segments[index], phase });
  }

  // The phase lasts from this second until the next boundary.
  begun(second, phase) {
    const index = this.indexAt(second);
    if (this.segments[index].start === second) return this.renamed(index, phase);
    return this.segments.toSpliced(index + 1, 0, { start: second, phase });
  }

  merged(index, side) {
    return this.renamed(index, (this.segments[index + side] ?? this.segments[index]).phase);
  }

  // Tells whether anything has changed.
  change(wanted, model = this.state.model) {
    const segments = wanted.filter(({ phase }, index) => phase !== wanted[index - 1]?.phase);
    if (same(segments, this.segments) && model === this.state.model) return false;
    this.done.push(this.state);
    this.undone.length = 0;
    this.state = { segments, model };
    return true;
  }

  undo() {
    return this.step(this.done, this.undone);
  }

  redo() {
    return this.step(this.undone, this.done);
  }

  step(from, to) {
    if (!from.length) return false;
    to.push(this.state);
    this.state = from.pop();
    return true;
  }
}
