// Users' names only ever go in as text.

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

export function fill(select, names) {
  select.replaceChildren();
  names.forEach((name, index) => select.add(new Option(name, index)));
}

/** With as many digits as tell values within `range` apart. */
export function rounded(value, range) {
  if (value === null) return "missing";
  const digits = 3 + Math.max(0, Math.ceil(Math.log10(Math.abs(value) / range)));
  return String(Number(value.toPrecision(Math.min(digits, 15))));
}

export const duration = (frames, step) =>
  step ? `${Number((frames * step).toPrecision(4))} s` : `${frames}`;

/** Calls `move` from the press until the release, with the press as its second argument. */
export function onDrag(element, move, release = () => {}) {
  let press = null;
  element.addEventListener("pointerdown", (event) => {
    element.setPointerCapture(event.pointerId);
    move(event, (press = event));
  });
  element.addEventListener("pointermove", (event) => press && move(event, press));
  element.addEventListener("lostpointercapture", () => {
    press = null;
    release();
  });
}

export const clamp = (value, lowest, highest) => Math.min(Math.max(value, lowest), highest);
