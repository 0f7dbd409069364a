function clock(second) {
  const whole = Math.floor(second), two = (number) => String(number).padStart(2, "0");
  return `${Math.floor(whole / 3600)}:${two(Math.floor(whole / 60) % 60)}:${two(whole % 60)}`;
}

// A canvas that shows the seconds from `first` on, `span` of them.
class Ribbon {
  constructor(canvas, data) {
    Object.assign(this, { canvas, data, first: 0, span: data.seconds, context: canvas.getContext("2d") });
  }

  x(second) {
    return ((second - this.first) / this.span) * this.width;
  }

  secondAt(event) {
    return this.first + ((event.clientX - this.canvas.getBoundingClientRect().left) / this.width) * this.span;
  }

  clear() {
    this.width = this.canvas.clientWidth;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.canvas.clientHeight * devicePixelRatio;
    this.context.scale(devicePixelRatio, devicePixelRatio);
  }

  box(colour, left, top, width, height) {
    this.context.fillStyle = colour;
    this.context.fillRect(left, top, width, height);
  }

  drawPhases(segments, top, height, marksBoundaries) {
    segments.forEach(({ start, phase }, index) => {
      const left = Math.round(this.x(start)), right = Math.round(this.x(segments[index + 1]?.start ?? this.data.seconds));
      if (right < 0 || left > this.width) return;
      this.box(this.data.colours[phase], left, top, Math.max(right - left, 1), height);
      if (marksBoundaries && index && right - left > 2) this.box("#fff", left, top, 1, height);
    });
  }

  // Each column of pixels shows the mean of its seconds.
  drawConfidence(percents, top, height) {
    for (let column = 0; column < this.width; column++) {
      const [from, to] = [column, column + 1].map((x) => Math.floor(this.first + (x / this.width) * this.span));
      const seconds = from < 0 ? [] : percents.subarray(from, Math.max(to, from + 1));
      if (!seconds.length) continue;
      const mean = seconds.reduce((sum, each) => sum + each, 0) / seconds.length, tall = (height * mean) / 100;
      this.box(mean < this.data.doubtBelow ? "#ee7733" : "#bbb", column, top + height - tall, 1, tall);
    }
  }

  drawClock(top) {
    const step = [5, 10, 30, 60, 300, 600, 1800, 3600, 7200].find((each) => (each / this.span) * this.width > 70) ?? 21600;
    this.context.font = "11px system-ui, sans-serif";
    const last = Math.min(this.first + this.span, this.data.seconds);
    for (let second = Math.ceil(Math.max(this.first, 0) / step) * step; second < last; second += step) {
      this.box("#555", Math.round(this.x(second)), top, 1, 5);
      if (this.x(second) < this.width - 48) this.context.fillText(clock(second), this.x(second) + 3, top + 12);
    }
  }
}
