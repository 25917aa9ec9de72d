// A card for each action and each variable. Each returns the function that shows an answer.

import { byId, clamp, duration, fill, fromTemplate, onDrag, rounded } from "./dom.js";
import { question } from "./question.js";

const WIDTH = 300, HEIGHT = 110;
const VALUE_DIGITS = 4, AXIS_DIGITS = 3;

/** The indices of each stretch that one line may join: without a gap, or an angle's wrap. */
function stretches(values, period) {
  const found = [];
  values.forEach((value, at) => {
    if (value === null) return;
    const last = values[at - 1] ?? null;
    if (last === null || (period && Math.abs(value - last) > period / 2)) found.push([]);
    found.at(-1).push(at);
  });
  return found;
}

function card(template, home, { name, lowest, highest, labels }, set) {
  const element = byId(home).appendChild(fromTemplate(template));
  const part = (selector) => element.querySelector(selector);
  const slider = part("input");
  part(".name").textContent = slider.ariaLabel = name;
  Object.assign(slider, { min: lowest, max: highest, oninput: () => set(slider.valueAsNumber) });
  if (labels) slider.step = 1;
  function show(value, edited) {
    if (value !== null) slider.value = value;
    part("output").textContent = labels?.[value] ?? rounded(value, highest - lowest, VALUE_DIGITS);
    element.classList.toggle("edited", edited);
    element.classList.toggle("missing", value === null);
  }
  return { element, part, show };
}

export function actionCard(model, index, edit) {
  const set = (value) => edit(() => (question.actions[index] = value));
  const { show } = card("action-card", "actions", model.actions[index], set);
  return (answer) =>
    show(question.actions[index] ?? answer.actions[index], index in question.actions);
}

export function variableCard(model, index, edit, ask) {
  const variable = model.variables[index], { turn } = variable, period = turn && turn[1] - turn[0];
  function set(value) {
    const allowed = clamp(variable.labels ? Math.round(value) : value, variable.lowest, variable.highest);
    edit(() => (question.values[index] = allowed));
  }
  const { element, part, show } = card("variable-card", "variables", variable, set);
  const causes = variable.causes.length ? `driven by ${variable.causes.join(", ")}` : "";
  part(".causes").textContent = causes || "no known cause";
  part("svg").ariaLabel = `The forecast of ${variable.name}`;
  part(".end").textContent = `+${duration(model.horizon, model.step)}${model.step ? "" : " frames"}`;

  const mechanism = part("select");
  part(".mechanism").hidden = !model.swappable || model.environments.length < 2;
  const marked = (name, at) => (variable.differs_in.includes(at) ? `${name} (differs)` : name);
  fill(mechanism, model.environments.map(marked));
  mechanism.onchange = () =>
    edit(() => {
      question.follows[index] = mechanism.selectedIndex;
      if (mechanism.selectedIndex === model.episodes[question.episode].environment) {
        delete question.follows[index];
      }
    });

  // The scale stands still under a dragging hand.
  let bottom, top, dragging = false;
  onDrag(
    part("circle"),
    (event) => {
      const box = part("svg").getBoundingClientRect();
      dragging = true;
      set(top - ((event.clientY - box.top) / box.height) * (top - bottom));
    },
    () => {
      dragging = false;
      ask();
    },
  );

  return (answer) => {
    const recorded = answer.recorded[index], forecast = answer.forecast[index];
    const unedited = answer.unedited?.[index] ?? [], lower = answer.lower[index], upper = answer.upper[index];
    if (variable.labels) [bottom, top] = [variable.lowest - 0.2, variable.highest + 0.2];
    else if (!dragging) {
      const every = [recorded, forecast, unedited, lower, upper].flat().filter((v) => v !== null);
      const least = Math.min(...every), most = Math.max(...every);
      const reach = Math.max(0.56 * (most - least), 0.05 * (variable.highest - variable.lowest));
      const middle = every.length ? (least + most) / 2 : variable.lowest;
      [bottom, top] = [middle - reach, middle + reach];
      if (turn) [bottom, top] = [clamp(bottom, ...turn), clamp(top, ...turn)];
    }
    const x = (time) => (WIDTH * (time - answer.around[0])) / (model.horizon - answer.around[0]);
    const y = (value) => (HEIGHT * (top - value)) / (top - bottom);
    const points = (places, times, values) =>
      places.map((at) => `${x(times[at]).toFixed(1)},${y(values[at]).toFixed(1)}`).join("L");
    const line = (times, values) =>
      stretches(values, period).map((places) => `M${points(places, times, values)}`).join("");
    const band = (places) =>
      `M${points(places, answer.ahead, upper)}L${points([...places].reverse(), answer.ahead, lower)}`;
    const draw = (selector, attributes) =>
      Object.entries(attributes).forEach((one) => part(selector).setAttribute(...one));
    draw(".band", { d: lower.some((end) => end !== null) ? stretches(forecast, period).map(band).join("") : "" });
    draw(".recorded", { d: line(answer.around, recorded) });
    draw(".unedited", { d: line(answer.ahead, unedited) });
    draw(".forecast", { d: line(answer.ahead, forecast) });
    draw(".now", { x1: x(0), x2: x(0) });
    part(".present").style.left = `${(100 * x(0)) / WIDTH}%`;
    draw("circle", { cx: x(0), cy: y(forecast[0] ?? (top + bottom) / 2) });
    part(".highest").textContent = variable.labels?.at(-1) ?? rounded(top, top - bottom, AXIS_DIGITS);
    part(".lowest").textContent = variable.labels?.[0] ?? rounded(bottom, top - bottom, AXIS_DIGITS);
    mechanism.selectedIndex = question.follows[index] ?? model.episodes[question.episode].environment;
    element.classList.toggle("touched", Boolean(answer.touched?.[index]));
    show(question.values[index] ?? forecast[0], index in question.values || index in question.follows);
  };
}
