// What several screens are made of.

// The study and what goes on in it, as they were last heard of. `refresh` asks again, and shows the screen anew.
export const app = { study: null, activity: null, refresh: null };

// Each tab has its own reviewer, so two people can share a browser.
export const reviewer = {
  get name() {
    return (sessionStorage.reviewer ||= localStorage.reviewer ?? "");
  },

  async change() {
    const name = await askForName(this.name, "Each edit is saved with the name of whoever made it.");
    if (name) sessionStorage.reviewer = localStorage.reviewer = name;
    return name;
  },

  async needed() {
    return this.name || this.change();
  },
};

export function toast(text) {
  const element = Object.assign(document.getElementById("toast"), { textContent: text, hidden: false });
  clearTimeout(element.timer);
  element.timer = setTimeout(() => (element.hidden = true), 3500);
}

export function page(title, lead, ...content) {
  return [h("h1", title), h("p.lead", lead), content];
}

export function card(title, ...content) {
  return h("section.card", title && h("h2", title), content);
}

export function link(label, href, kind = "", properties = {}) {
  return h(`a.button${kind && `.${kind}`}`, { href, ...properties }, label);
}

export function empty(title, text, ...actions) {
  return h("section.card.empty", h("h2", title), h("p", text), h("div.row", actions));
}

// Gives the way to the setup, if that has yet to be done.
export function needsSetup() {
  const { phases, operations } = app.study;
  if (phases.length > 1 && operations.length) return null;
  const text = phases.length > 1 ? "Add a folder of recordings." : "Name the phases, and add a folder of recordings.";
  return empty("The study is not set up yet", text, link("Set up", "#/setup", "main"));
}

export function check(label, checked, onchange, properties = {}) {
  return h("label.check", h("input", { type: "checkbox", checked, onchange: ({ target }) => onchange(target.checked), ...properties }), label);
}

// `choices` has a value and its words for each.
export function menu(choices, value, onchange, properties = {}) {
  const options = choices.map(([each, label]) => h("option", { value: each, selected: each === value }, label));
  return h("select", { onchange: ({ target }) => onchange(target.value), ...properties }, options);
}

export function filePicker(label, id, use, { kind = "", ...properties } = {}) {
  const onchange = () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) use(files);
  };
  const input = h("input", { type: "file", id, hidden: true, onchange, ...properties });
  return [button(label, () => input.click(), { kind }), input];
}

export function badge(status) {
  return h("span.badge", { "data-status": status }, status);
}

export function legend() {
  return h("p.legend", app.study.phases.map(({ name, colour }) => h("span", swatch(colour), name)));
}

// `columns` has a heading, a function for the cell, and perhaps a class for each.
export function table(kind, columns, rows) {
  const cell = (tag, name, content) => h(name ? `${tag}.${name}` : tag, [content]);
  return h(kind ? `table.${kind}` : "table",
    h("thead", h("tr", columns.map(([heading, , name]) => cell("th", name, heading)))),
    h("tbody", rows.map((row) => h("tr", columns.map(([, of, name], index) => cell(index ? "td" : "th", name, of(row)))))));
}

export function editorLink(mode, id) {
  return `#/${mode}/${id}`;
}

export const COLUMNS = {
  name: (mode) => ["Operation", ({ id, name }) => h("a", { href: editorLink(mode, id) }, name)],
  status: ["Status", ({ status, clashes }) => badge(clashes.includes("first") ? "clash" : status), "status"],
  length: ["Length", ({ seconds }) => (seconds ? clock(seconds) : "…"), "number"],
  phases: (isShown = () => true) => [
    "Phases", (row) => row.segments && isShown(row) && stripes(row.segments, row.seconds, app.study.phases), "course",
  ],
  remarks: (flagsOf = ({ flags }) => flags) => [
    "Remarks", (row) => [row.excluded, row.problem, ...flagsOf(row), row.note].filter(Boolean).join("; "), "small",
  ],
};

const FIRST_ROWS = 60, searches = {};

// A long list gets a search field, and its further rows as they are scrolled to.
export function operationList(name, columns, operations) {
  const place = h("div", { id: "operations" }), end = h("div"), state = (searches[name] ??= { text: "", rows: FIRST_ROWS });
  const matches = (row) => [row.name, row.study_id, row.status].some((text) => text.toLowerCase().includes(state.text.toLowerCase()));
  const show = () => fill(place, table("list", columns, operations.filter(matches).slice(0, state.rows)));
  const more = new IntersectionObserver(([{ isIntersecting }]) => {
    if (!isIntersecting || state.rows >= operations.length) return;
    state.rows *= 2;
    show();
  }, { rootMargin: "600px" });
  more.observe(end);
  show();
  const oninput = ({ target }) => ((state.text = target.value), show());
  const field = { type: "search", placeholder: "Find a name, id or status", "aria-label": "Find", value: state.text, oninput };
  return [(operations.length > 15 || state.text) && h("input", field), place, end];
}

// Lists the operations with an open clash, then those of a queue in its order, and then the others.
export function inOrder(queue, operations) {
  const places = new Map(queue.map((id, place) => [id, place])), place = ({ id, clashes }) => (clashes.length ? -1 : places.get(id) ?? queue.length);
  return operations.toSorted((one, other) => place(one) - place(other));
}

export function nextIn(mode) {
  return app.study.operations.find(({ id }) => id === app.study.queues[mode][0]);
}

export function withStatus(...statuses) {
  return app.study.operations.filter(({ status }) => statuses.includes(status));
}

export function meter(done, of) {
  return h("progress", { value: done, max: of || 1 });
}

export function signed(seconds) {
  return `${Math.round(seconds) < 0 ? "−" : Math.round(seconds) ? "+" : ""}${duration(Math.abs(seconds))}`;
}

export function limits(range) {
  return range ? range.map(signed).join(" to ") : "needs two operations";
}
