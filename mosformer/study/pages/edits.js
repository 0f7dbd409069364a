// An operation's segments, and the edits to them. A segment is {start, phase}, and lasts until the next one starts.
class Edits {
  constructor(segments, seconds, done = [], undone = []) {
    Object.assign(this, { segments, seconds, done, undone });
  }

  indexAt(second) {
    return this.segments.findLastIndex((segment) => segment.start <= second);
  }

  end(index) {
    return this.segments[index + 1]?.start ?? this.seconds;
  }

  // The index of the segment that starts there, or 0 if there is only one segment.
  nearestBoundary(second) {
    const before = Math.max(this.indexAt(second), 0), after = before + 1;
    if (after === this.segments.length) return before;
    return before && second - this.segments[before].start <= this.segments[after].start - second ? before : after;
  }

  // Both neighbours keep at least a second.
  withinReach(index, second) {
    return Math.min(Math.max(second, this.segments[index - 1].start + 1), this.end(index) - 1);
  }

  moveBoundary(index, second) {
    if (index) this.replace(index, 1, [{ ...this.segments[index], start: this.withinReach(index, second) }]);
  }

  setPhase(index, phase) {
    this.replace(index, 1, [{ ...this.segments[index], phase }]);
  }

  split(second) {
    const index = this.indexAt(second), segment = this.segments[index];
    if (segment.start < second) this.replace(index + 1, 0, [{ ...segment, start: second }]);
  }

  // It takes the phase of the neighbour on that side, and becomes one with every neighbour that has that phase.
  merge(index, side) {
    const phase = this.segments[index + side]?.phase;
    if (phase === undefined) return;
    const [first, last] = [-1, 1].map((step) => (this.segments[index + step]?.phase === phase ? index + step : index));
    this.replace(first, last - first + 1, [{ start: this.segments[first].start, phase }]);
  }

  replace(at, count, added) {
    const removed = this.segments.splice(at, count, ...added);
    if (JSON.stringify(removed) === JSON.stringify(added)) return;
    this.done.push({ at, removed, added });
    this.undone.length = 0;
  }

  undo() {
    this.reverse(this.done, this.undone);
  }

  redo() {
    this.reverse(this.undone, this.done);
  }

  reverse(from, to) {
    if (!from.length) return;
    const { at, removed, added } = from.pop();
    this.segments.splice(at, added.length, ...removed);
    to.push({ at, removed: added, added: removed });
  }

  // As a label file has them.
  asLabels(names) {
    const starts = this.segments.filter((segment, index) => segment.phase !== this.segments[index - 1]?.phase);
    return starts.map(({ start, phase }, index) => (
      { start, end: starts[index + 1]?.start ?? this.seconds, phase_name: names[phase] }
    ));
  }
}
