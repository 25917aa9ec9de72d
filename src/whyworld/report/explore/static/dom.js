// Users' names only ever go in as text.

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

export function fill(select, names) {
  select.replaceChildren();
  names.forEach((name, index) => select.add(new Option(name, index)));
}

/** To the decimal place that gives `range` so many digits, below which there is only noise. */
export function rounded(value, range, digits) {
  if (value === null) return "missing";
  const unit = 10 ** (Math.floor(Math.log10(range)) + 1 - digits);
  // A double holds 15 decimal digits.
  return String(Number((Math.round(value / unit) * unit).toPrecision(15)));
}

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const duration = (frames, step) =>
  step ? `${rounded(frames * step, step, 3)} s` : `${frames}`;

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
