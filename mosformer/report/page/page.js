// Each video's ribbons are drawn from their segments, [start, stop, phase]. The first ribbon is the truth.
const SECONDS_BY_KEY = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };
const RIBBONS_BY_KEY = { ArrowUp: -1, ArrowDown: 1 };
const NEIGHBOURS_BY_KEY = { PageUp: "previousElementSibling", PageDown: "nextElementSibling" };

const clamp = (value, last) => Math.max(0, Math.min(value, last));

function addPath(svg, attributes) {
  const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
  for (const [name, value] of Object.entries(attributes)) path.setAttribute(name, value);
  return path;
}

function boxes(spans, top, bottom) {
  return spans.map(([start, stop]) => `M${start} ${top}H${stop}V${bottom}H${start}z`).join("");
}

function wrongSpans(segments, truth) {
  return segments.flatMap(([start, stop, phase]) =>
    truth
      .filter(([from, to, right]) => right !== phase && from < stop && start < to)
      .map(([from, to]) => [Math.max(start, from), Math.min(stop, to)]),
  );
}

class Ribbon {
  constructor(element, colours) {
    this.element = element;
    this.svg = element.querySelector("svg");
    this.figure = element.querySelector(".figure");
    this.accuracy = this.figure.textContent;
    this.segments = JSON.parse(this.svg.dataset.segments);
    this.confidence = atob(this.svg.dataset.confidence);
    colours.forEach((fill, phase) => {
      addPath(this.svg, { fill, d: boxes(this.segments.filter((segment) => segment[2] === phase), 0, 7.5) });
    });
    this.cursor = addPath(this.svg, { class: "cursor" });
  }

  markErrors(truth) {
    addPath(this.svg, { class: "wrong", d: boxes(wrongSpans(this.segments, truth.segments), 8.3, 9.7) });
  }

  at(second) {
    const phase = this.segments.find(([start, stop]) => start <= second && second < stop)?.[2];
    return { phase, percent: this.confidence ? `${this.confidence.charCodeAt(second)}%` : "" };
  }

  describe(second, phases) {
    const { phase, percent } = this.at(second);
    const answer = phase === undefined ? "none" : phases[phase] + (percent && ` (${percent})`);
    return `${this.svg.getAttribute("aria-label")}: ${answer}`;
  }

  show(second, isChosen) {
    const { phase, percent } = this.at(second);
    this.figure.textContent = phase === undefined ? "none" : `P${phase + 1} ${percent}`;
    this.cursor.setAttribute("d", `M${second + 0.5} 0V10`);
    this.element.classList.toggle("chosen", isChosen);
  }

  rest() {
    this.figure.textContent = this.accuracy;
    this.cursor.removeAttribute("d");
    this.element.classList.remove("chosen");
  }
}

class Video {
  constructor(element, phases, colours) {
    Object.assign(this, { element, phases, second: 0, seconds: Number(element.dataset.seconds) });
    this.slider = element.querySelector(".ribbons");
    this.readout = element.querySelector(".readout");
    this.ribbons = [...element.querySelectorAll("[data-method]")].map((each) => new Ribbon(each, colours));
    this.truth = this.chosen = this.ribbons[0];
    for (const ribbon of this.ribbons) {
      ribbon.markErrors(this.truth);
      ribbon.svg.onpointerdown = ribbon.svg.onpointermove = (event) => this.point(event, ribbon);
    }
    // A finger leaves as soon as it is lifted, so what it tapped stays until something else is.
    this.slider.onpointerleave = (event) => event.pointerType === "mouse" && this.rest();
    this.slider.onpointercancel = () => this.rest(); // the finger went on to scroll or zoom
    this.slider.onfocus = () => this.enter();
    this.slider.onblur = () => this.rest();
    this.slider.onkeydown = (event) => this.press(event);
  }

  // A dataset's videos are one stop of the Tab key, which comes back to the video that was left.
  enter() {
    for (const slider of this.element.parentElement.querySelectorAll(".ribbons")) slider.tabIndex = -1;
    this.slider.tabIndex = 0;
    this.show();
  }

  point(event, ribbon) {
    const box = ribbon.svg.getBoundingClientRect();
    this.second = clamp(Math.floor(((event.clientX - box.left) / box.width) * this.seconds), this.seconds - 1);
    this.chosen = ribbon;
    this.show();
  }

  press(event) {
    const neighbour = this.element[NEIGHBOURS_BY_KEY[event.key]]?.querySelector(".ribbons");
    if (neighbour && !event.ctrlKey) {
      event.preventDefault();
      neighbour.focus();
    }
    if (!(event.key in SECONDS_BY_KEY || event.key in RIBBONS_BY_KEY) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const shown = this.ribbons.filter((ribbon) => !ribbon.element.hidden);
    this.chosen = shown[clamp(shown.indexOf(this.chosen) + (RIBBONS_BY_KEY[event.key] ?? 0), shown.length - 1)];
    this.second = clamp(this.second + (SECONDS_BY_KEY[event.key] ?? 0) * (event.shiftKey ? 60 : 1), this.seconds - 1);
    this.chosen.element.scrollIntoView({ block: "nearest" });
    this.show();
  }

  show() {
    const { second } = this;
    if (this.chosen.element.hidden) this.chosen = this.truth;
    const time = `${Math.floor(second / 60)}:${String(second % 60).padStart(2, "0")} (second ${second})`;
    const answers = [...new Set([this.truth, this.chosen])].map((ribbon) => ribbon.describe(second, this.phases));
    this.readout.textContent = [time, ...answers].join(" · ");
    this.slider.setAttribute("aria-valuenow", second);
    this.slider.setAttribute("aria-valuetext", this.readout.textContent);
    for (const ribbon of this.ribbons) ribbon.show(second, ribbon === this.chosen);
  }

  rest() {
    this.readout.textContent = "";
    for (const ribbon of this.ribbons) ribbon.rest();
  }

  rank(order) {
    return order === "name" ? 0 : order === "length" ? -this.seconds : Number(this.ribbons[order].accuracy);
  }
}

for (const section of document.querySelectorAll(".videos")) {
  const [phases, colours] = [section.dataset.phases, section.dataset.colours].map((text) => JSON.parse(text));
  const videos = [...section.querySelectorAll(".video")].map((element) => new Video(element, phases, colours));
  section.querySelector(".order").onchange = ({ target }) => {
    const sorted = [...videos].sort((one, other) => one.rank(target.value) - other.rank(target.value));
    videos[0].element.parentElement.append(...sorted.map((video) => video.element));
  };
  section.querySelector("fieldset").onchange = ({ target }) => {
    for (const element of section.querySelectorAll(`[data-method="${target.value}"]`)) element.hidden = !target.checked;
  };
  section.querySelector(".matrix").onchange = ({ target: { selectedIndex } }) => {
    section.querySelectorAll(".confusion").forEach((matrix, index, all) => {
      matrix.classList.toggle("on-paper", selectedIndex !== index && selectedIndex !== all.length);
    });
  };
}

// The menu. A link unfolds what it leads to, and the link of the part at the top of the window is marked.
const menuButton = document.querySelector("nav button");
const menuLinks = [...document.querySelectorAll("nav a")];

function unfold(hash) {
  const target = document.getElementById(decodeURIComponent(hash.slice(1)));
  for (let fold = target?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  return target;
}

function markPlace() {
  const parts = [...document.querySelectorAll(".part")];
  const current = parts.findLast((part) => part.getBoundingClientRect().top < 70) ?? parts[0];
  const link = menuLinks.find((each) => each.getAttribute("href") === `#${current.id}`);
  if (link.ariaCurrent === "true") return;
  for (const each of menuLinks) each.ariaCurrent = each === link;
  menuButton.lastElementChild.textContent = link.textContent;
  const menu = link.parentElement;
  menu.scrollTop = Math.min(link.offsetTop, Math.max(menu.scrollTop, link.offsetTop + 60 - menu.clientHeight));
}

function holdHeadings() {
  for (const box of document.querySelectorAll("[open] > .scrolls")) {
    box.style.setProperty("--passed", `${Math.max(menuButton.offsetHeight - box.getBoundingClientRect().top, 0)}px`);
  }
}

menuButton.onclick = () => (menuButton.ariaExpanded = menuButton.ariaExpanded === "false");
document.onclick = ({ target }) => {
  if (!menuButton.contains(target)) menuButton.ariaExpanded = false;
  unfold(target.closest("a")?.hash ?? "");
};
document.onkeydown = ({ key }) => {
  if (key === "Escape") menuButton.ariaExpanded = false;
};
document.addEventListener("scroll", markPlace);
document.addEventListener("scroll", holdHeadings);
unfold(location.hash)?.scrollIntoView();
markPlace();

// Only a table that is too wide for the window keeps its box to scroll in, and with it a stop of the Tab key.
const widths = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (!target.offsetWidth) continue; // it is hidden
    const scrolls = target.firstElementChild.offsetWidth > target.offsetWidth;
    requestAnimationFrame(() => (target.tabIndex = target.classList.toggle("scrolls", scrolls) ? 0 : -1));
  }
});
for (const box of document.querySelectorAll(".wide")) widths.observe(box);

// Paper has every part, but only the runs' records that the reader has unfolded.
onbeforeprint = () => {
  const folded = document.querySelectorAll("details:is(.part, .record):not([open])");
  for (const fold of folded) fold.open = true;
  onafterprint = () => folded.forEach((fold) => (fold.open = false));
};
