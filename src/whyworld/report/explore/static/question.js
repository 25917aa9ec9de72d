// The one question that every control edits, and the way back through those edits.

const noEdits = () => ({ earlier: [], values: {}, actions: {}, follows: {} });
export const question = { episode: 0, frame: 0, ...noEdits() };
const before = [];
let inGesture = false;

// A whole drag is one edit.
for (const end of ["change", "click", "pointerup", "pointercancel"]) {
  document.addEventListener(end, () => (inGesture = false));
}

/** To be called before each edit. */
export function remember() {
  if (!inGesture) before.push(structuredClone(question));
  inGesture = true;
}

export const canUndo = () => before.length > 0;

export const undo = () => Object.assign(question, before.pop());

export const dropEdits = () => Object.assign(question, noEdits());

/** The predicted frame becomes the present. A touch is then done, and other actions stay held. */
export function stepOn(model) {
  const { values, actions } = question;
  question.earlier.push({ values, actions: { ...actions } });
  Object.assign(question, { values: {}, actions: model.switches ? {} : actions });
}

/** Moved variables, touches and steps belong to a moment, so they are let go with it. */
export function moveTo(model, frame) {
  question.frame = Math.min(frame, model.episodes[question.episode].frames - 1);
  Object.assign(question, { earlier: [], values: {} }, model.switches && { actions: {} });
  before.length = 0;
}
