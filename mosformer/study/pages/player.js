// Plays several files as one operation. A source is {urls, start, end, keyFrames}, on the operation's clock.
"use strict";

const INSIDE_THE_FRAME = 0.002; // after the time at which it is due
const MOST_OPEN_VIDEOS = 12;

// A video element for each source, of which those used longest ago are closed.
class Videos {
  constructor(most, prepare) {
    Object.assign(this, { most, prepare, open: new Map(), sources: [] });
  }

  // The last frame stays for the rest of its second.
  sourceAt(time) {
    const source = this.sources.findLast(({ start }) => start <= time + INSIDE_THE_FRAME);
    return source && time < Math.ceil(source.end) ? source : undefined;
  }

  of(source) {
    const [key] = source.urls, video = this.open.get(key) ?? this.make(source);
    this.open.delete(key);
    this.open.set(key, video);
    if (this.open.size > this.most) this.close(this.open.keys().next().value);
    return video;
  }

  make(source) {
    const urls = [...source.urls];
    const video = h("video", { muted: true, playsInline: true, preload: "metadata", src: urls.shift() });
    video.onerror = () => {
      if (urls.length) return void (video.src = urls.shift());
      video.dispatchEvent(new Event("missing"));
      this.close(source.urls[0]); // so that it is tried again
    };
    this.prepare(video, source);
    return video;
  }

  close(key) {
    const video = this.open.get(key);
    if (!video) return;
    this.open.delete(key);
    video.onerror = null;
    video.remove();
    video.removeAttribute("src");
    video.load();
  }

  closeAll() {
    [...this.open.keys()].forEach((key) => this.close(key));
  }
}

class Player {
  // `onChange` hears of every change of the time or of the state. `whenMissing` says why a source does not play.
  constructor(seconds, onChange, whenMissing) {
    Object.assign(this, { seconds, onChange, whenMissing, time: 0, rate: 1, isPlaying: false, gap: "Opening the video…" });
    this.message = h("div.message", { role: "status" }, this.gap);
    this.element = h("div.pictures", this.message);
    this.videos = new Videos(MOST_OPEN_VIDEOS, (video, source) => this.adopt(video, source));
  }

  adopt(video, source) {
    video.hidden = true;
    video.ontimeupdate = () => this.follow();
    video.onseeked = () => (this.arrivedAt = performance.now());
    video.onended = () => video === this.video && this.isPlaying && this.goOn();
    video.onloadedmetadata = () => video === this.video && this.seek(this.time); // also after trying another address
    video.addEventListener("missing", () => {
      if (video !== this.video) return;
      this.pause();
      this.video = null;
      fill(this.message, this.whenMissing(source)).hidden = false;
    });
    this.element.prepend(video);
  }

  // `gap` is shown at a time that no source has.
  setSources(sources, gap) {
    Object.assign(this, { gap }).videos.sources = sources;
    if (sources.length <= MOST_OPEN_VIDEOS) sources.forEach((source) => this.videos.of(source));
    if (!this.video) this.seek(this.time);
  }

  get second() {
    this.read();
    return Math.min(Math.floor(this.time + INSIDE_THE_FRAME), this.seconds - 1);
  }

  // Tells whether it is fetching a picture, or has done so within these milliseconds.
  isBusy(milliseconds) {
    return Boolean(this.video) && (!this.video.readyState || this.video.seeking || performance.now() - this.arrivedAt < milliseconds);
  }

  read() {
    const { video, source } = this;
    if (this.isPlaying && video?.readyState && !video.seeking) this.time = source.start + video.currentTime;
  }

  seek(time) {
    const { videos, video: before } = this, source = videos.sourceAt(time);
    const next = source && videos.sources[videos.sources.indexOf(source) + 1];
    if (next) videos.of(next);
    Object.assign(this, { time, source, video: source && videos.of(source) });
    if (before && before !== this.video) Object.assign(before, { hidden: true }).pause();
    fill(this.message, this.gap).hidden = Boolean(source);
    if (source) {
      Object.assign(this.video, { hidden: false, currentTime: Math.max(time - source.start, 0) + INSIDE_THE_FRAME });
      this.apply();
    }
    this.onChange();
  }

  apply() {
    if (!this.video) return;
    this.video.defaultPlaybackRate = this.video.playbackRate = this.rate;
    if (this.isPlaying) this.video.play().catch(() => {}); // A pause may cut it short.
    else this.video.pause();
  }

  follow() {
    this.read();
    if (this.isPlaying && this.video && this.time >= this.source.end) this.goOn();
    else this.onChange();
  }

  goOn() {
    const { sources } = this.videos, next = sources.find(({ start }) => start > this.source.start);
    if (next || this.source.end < this.seconds - 1) return this.seek(next?.start ?? Math.ceil(this.source.end));
    this.pause();
  }

  play() {
    if (this.isPlaying) return;
    this.isPlaying = true;
    this.seek(this.time < this.seconds - 1 ? this.time : 0);
    const eachFrame = () => {
      this.follow();
      if (this.isPlaying) this.frame = requestAnimationFrame(eachFrame);
    };
    eachFrame();
  }

  pause() {
    this.read();
    this.isPlaying = false;
    cancelAnimationFrame(this.frame);
    this.apply();
    this.onChange();
  }

  setRate(rate) {
    this.rate = rate;
    this.apply();
    this.onChange();
  }

  close() {
    this.pause();
    this.videos.closeAll();
  }
}
