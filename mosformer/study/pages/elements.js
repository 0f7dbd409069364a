// What the editor and the app build their pages from. A string only ever becomes text, and never markup.
"use strict";

const UNLABELLED = { id: -1, name: "No phase yet", colour: "#e4e7ec" };

// Makes an element. `name` may have classes, as in "button.main". Children that are null, false or "" are left out.
function h(name, ...content) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = content[0]?.constructor === Object ? content.shift() : {};
  for (const [key, value] of Object.entries(properties)) {
    if (key === "style") Object.assign(element.style, value);
    else if (key.includes("-")) element.setAttribute(key, value);
    else element[key] = value;
  }
  return fill(element, content);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

function button(label, onclick, { key, kind, ...properties } = {}) {
  return h(kind ? `button.${kind}` : "button", { type: "button", onclick, ...properties }, label, key && h("kbd", key));
}

function clock(second) {
  const whole = Math.floor(second), two = (number) => String(number).padStart(2, "0");
  return `${Math.floor(whole / 3600)}:${two(Math.floor(whole / 60) % 60)}:${two(whole % 60)}`;
}

function duration(seconds) {
  const whole = Math.round(seconds);
  return whole < 60 ? `${whole} s` : `${Math.floor(whole / 60)} min${whole % 60 ? ` ${whole % 60} s` : ""}`;
}

function moment(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

function same(one, other) {
  const pairs = (segments) => JSON.stringify(segments?.map(({ start, phase }) => [start, phase]));
  return pairs(one) === pairs(other);
}

function swatch(colour) {
  return h("i.swatch", { style: { background: colour } });
}

// An operation's phases as a small bar.
function stripes(segments, seconds, phases) {
  const stops = segments.map(({ phase }, index) => {
    const { colour } = phases.find(({ id }) => id === phase) ?? UNLABELLED;
    return `${colour} 0 ${(100 * (segments[index + 1]?.start ?? seconds)) / seconds}%`;
  });
  return h("div.stripes", { style: { background: `linear-gradient(90deg, ${stops.join()})` } });
}

// Shows a dialog, and gives the value of the choice that was made, or undefined after Esc. The last is the default.
// A choice's `act` runs first. If that throws, the dialog stays open and says why.
function ask(title, content, choices = [{ label: "Close" }], kind = "") {
  return new Promise((resolve) => {
    const problem = h("p.notice.bad", { hidden: true, role: "alert" });
    let answer;
    const choose = async ({ value, act }, clicked) => {
      clicked.disabled = true;
      try {
        answer = act ? await act() : value;
        dialog.close();
      } catch (error) {
        Object.assign(problem, { hidden: false, textContent: error.message });
      }
      clicked.disabled = false;
    };
    const buttons = choices.map((choice, index) => {
      const isDefault = index === choices.length - 1;
      const made = button(choice.label, () => choose(choice, made), { kind: isDefault && choices.length > 1 && "main" });
      return Object.assign(made, { autofocus: isDefault && !choice.isRisky });
    });
    const dialog = h(`dialog${kind && `.${kind}`}`, h("h2", title), h("div.content", content), problem, h("div.choices", buttons));
    dialog.onkeydown = (event) => {
      if (event.key !== "Enter" || !event.target.matches("input[type=text]") || event.defaultPrevented) return;
      event.preventDefault();
      buttons.at(-1).click();
    };
    dialog.onclose = () => {
      dialog.remove();
      resolve(answer);
    };
    document.body.append(dialog);
    dialog.showModal();
    dialog.querySelector("[data-first]")?.focus();
  });
}

const CANCEL = { label: "Cancel" };

function askForName(present, why) {
  const field = h("input", { type: "text", value: present ?? "", maxLength: 200, "aria-label": "Your name", "data-first": "" });
  const act = () => {
    if (!field.value.trim()) throw new Error("Please type your name, or your initials.");
    return field.value.trim();
  };
  return ask("Who is working?", [h("p", why), field], [CANCEL, { label: "Continue", act }]);
}
