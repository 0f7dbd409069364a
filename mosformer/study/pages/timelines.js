// The canvases below the video. Each shows the seconds from `first` on, `span` of them.
"use strict";

class Timeline {
  constructor(name, label, seconds) {
    this.canvas = h("canvas", { role: "img", "aria-label": label });
    this.playhead = h("b.playhead");
    this.element = h(`div.timeline.${name}`, this.canvas, this.playhead);
    Object.assign(this, { seconds, first: 0, span: seconds, context: this.canvas.getContext("2d") });
  }

  x(second) {
    return ((second - this.first) / this.span) * this.width;
  }

  secondAt(event) {
    return this.first + ((event.clientX - this.canvas.getBoundingClientRect().left) / this.width) * this.span;
  }

  point(second) {
    this.playhead.style.left = `${(100 * (second - this.first)) / this.span}%`;
  }

  clear() {
    [this.width, this.height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = "11px system-ui, sans-serif";
  }

  box(colour, left, top, width, height) {
    this.context.fillStyle = colour;
    this.context.fillRect(left, top, width, height);
  }

  write(text, colour, left, bottom) {
    this.context.fillStyle = colour;
    this.context.fillText(text, left, bottom);
  }
}

class Ribbon extends Timeline {
  // A tall band has the phases' names, and a line at each boundary.
  drawPhases(segments, phases, top, height) {
    segments.forEach(({ start, phase }, index) => {
      const left = Math.round(this.x(start)), right = Math.round(this.x(segments[index + 1]?.start ?? this.seconds));
      if (right < 0 || left > this.width) return;
      const { colour, name } = phases.get(phase), from = Math.max(left, 0) + 6;
      this.box(colour, left, top, Math.max(right - left, 1), height);
      if (height < 20 || right - left < 3) return;
      if (index) this.box("#fff", left, top, 1, height);
      if (right - from > 20 && from + this.context.measureText(name).width < Math.min(right, this.width) - 3) {
        this.write(name, isLight(colour) ? "#1c1e24" : "#fff", from, top + height / 2 + 4);
      }
    });
  }

  // Each column of pixels shows the mean of its seconds.
  drawConfidence(percents, doubtBelow, top, height) {
    for (let column = 0; column < this.width; column++) {
      const [from, to] = [column, column + 1].map((x) => Math.floor(this.first + (x / this.width) * this.span));
      const seconds = percents.subarray(from, Math.max(to, from + 1));
      if (!seconds.length) continue;
      const mean = seconds.reduce((sum, each) => sum + each, 0) / seconds.length, tall = (height * mean) / 100;
      this.box(mean < doubtBelow ? "#ee7733" : "#c4c9d2", column, top + height - tall, 1, tall);
    }
  }

  drawClock(top) {
    const step = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600].find((each) => (each / this.span) * this.width > 70) ?? 7200;
    for (let second = Math.ceil(this.first / step) * step; second < this.first + this.span; second += step) {
      this.box("#8a91a0", Math.round(this.x(second)), top, 1, 5);
      if (this.x(second) < this.width - 48) this.write(clock(second), "#5b6270", this.x(second) + 3, top + 12);
    }
  }
}

function isLight(colour) {
  const [red, green, blue] = colour.match(/\w\w/g).map((digits) => parseInt(digits, 16));
  return 0.3 * red + 0.59 * green + 0.11 * blue > 140;
}

const MOST_THUMBNAILS = 400;
const AFTER_A_KEY_FRAME = 0.01; // seconds
const CALM_MILLISECONDS = 150; // after a jump, before thumbnails take the decoder's time

// A row of thumbnails, which the browser takes from the video itself, one after the other and only when they are shown.
class Strip extends Timeline {
  constructor(seconds, player) {
    super("strip", "Thumbnails of the close-up", seconds);
    Object.assign(this, { player, pictures: new Map(), tiles: [], videos: new Videos(3, () => {}) });
  }

  draw() {
    this.clear();
    const step = Math.max(this.span / Math.max(Math.round(this.width / (1.6 * this.height)), 1), 1);
    this.tiles = [];
    for (let index = Math.floor(this.first / step); index * step < this.first + this.span; index++) {
      const tile = { from: index * step, to: (index + 1) * step, time: this.timeWithin(index * step, step) };
      this.tiles.push(tile);
      this.drawTile(tile);
    }
    this.takePictures();
  }

  // A key frame is decoded by itself, and any other frame only after all those since the last one.
  timeWithin(from, step) {
    const middle = Math.min(Math.floor(from + step / 2), this.seconds - 1), source = this.videos.sourceAt(middle);
    const key = source?.keyFrames?.find((time) => Math.abs(source.start + time - middle) <= step / 3);
    return key === undefined || source.start + key >= source.end ? middle : source.start + key + AFTER_A_KEY_FRAME;
  }

  drawTile({ from, to, time }) {
    const left = Math.round(this.x(from)), width = Math.round(this.x(to)) - left - 1, picture = this.pictures.get(time);
    this.box(picture ? "#1c1e24" : "#e4e7ec", left, 0, width, this.height);
    if (!picture) return;
    const scale = Math.min(width / picture.width, this.height / picture.height);
    const [wide, tall] = [picture.width * scale, picture.height * scale];
    this.context.drawImage(picture, left + (width - wide) / 2, (this.height - tall) / 2, wide, tall);
  }

  async takePictures() {
    if (this.isTaking) return;
    this.isTaking = true;
    const failed = new Set();
    const isWanted = ({ time }) => !this.pictures.has(time) && this.videos.sourceAt(time) && !failed.has(this.videos.sourceAt(time));
    for (let tile; (tile = this.tiles.find(isWanted)); ) {
      if (this.player.isBusy(CALM_MILLISECONDS)) {
        await new Promise((resolve) => setTimeout(resolve, CALM_MILLISECONDS / 3));
        continue;
      }
      const source = this.videos.sourceAt(tile.time), picture = await this.pictureOf(source, tile.time);
      if (!picture) {
        failed.add(source);
        continue;
      }
      this.pictures.set(tile.time, picture);
      if (this.pictures.size > MOST_THUMBNAILS) this.pictures.delete(this.pictures.keys().next().value);
      this.tiles.filter(({ time }) => time === tile.time).forEach((each) => this.drawTile(each));
    }
    this.element.dataset.pictures = this.pictures.size;
    this.isTaking = false;
  }

  async pictureOf(source, time) {
    const video = this.videos.of(source);
    const until = (name) => new Promise((resolve) => {
      video[`on${name}`] = () => resolve(true);
      video.addEventListener("missing", () => resolve(false), { once: true });
    });
    if (!video.readyState && !(await until("loadedmetadata"))) return null;
    video.currentTime = Math.max(time - source.start, 0) + INSIDE_THE_FRAME;
    if (!(await until("seeked")) || (video.readyState < 2 && !(await until("loadeddata"))) || !video.videoHeight) return null;
    const height = Math.round(this.height * devicePixelRatio);
    const picture = h("canvas", { height, width: Math.ceil((height * video.videoWidth) / video.videoHeight) });
    picture.getContext("2d").drawImage(video, 0, 0, picture.width, height);
    return picture;
  }

  // The second that the thumbnail under the pointer shows.
  secondAt(event) {
    const second = super.secondAt(event);
    return this.tiles.find(({ from, to }) => from <= second && second < to)?.time ?? second;
  }

  close() {
    this.tiles = [];
    this.videos.closeAll();
  }
}
