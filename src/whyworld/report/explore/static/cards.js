// A card for each action and each variable. Each returns the function that shows an answer.

import { byId, clamp, duration, fill, fromTemplate, onDrag, rounded } from "./dom.js";

const WIDTH = 300, HEIGHT = 104, VIEW_HEIGHT = 120;

function card(template, home, { name, lowest, highest, labels }, set) {
  const element = byId(home).appendChild(fromTemplate(template));
  const part = (selector) => element.querySelector(selector);
  const slider = part("input");
  part(".name").textContent = part(".name").title = slider.ariaLabel = name;
  Object.assign(slider, { min: lowest, max: highest, oninput: () => set(slider.valueAsNumber) });
  if (labels) slider.step = 1;
  function show(value, edited) {
    if (value !== null) slider.value = value;
    part("output").textContent = labels?.[value] ?? rounded(value, highest - lowest);
    element.classList.toggle("edited", edited);
  }
  return { element, part, show };
}

export function actionCard(model, index, question, ask) {
  const { show } = card("action-card", "actions", model.actions[index], (value) => {
    question.actions[index] = value;
    ask();
  });
  return (answer) =>
    show(question.actions[index] ?? answer.actions[index], index in question.actions);
}

export function variableCard(model, index, question, ask) {
  const variable = model.variables[index];
  function set(value) {
    question.values[index] = clamp(variable.labels ? Math.round(value) : value, variable.lowest, variable.highest);
    ask();
  }
  const { element, part, show } = card("variable-card", "variables", variable, set);
  const causes = variable.causes.length ? `driven by ${variable.causes.join(", ")}` : "";
  part(".causes").textContent = part(".causes").title = causes || "no known cause";
  part("svg").ariaLabel = `The forecast of ${variable.name}`;
  part(".end").textContent = `+${duration(model.horizon, model.step)}${model.step ? "" : " frames"}`;

  const mechanism = part("select");
  part(".mechanism").hidden = !model.swappable || model.environments.length < 2;
  const marked = (name, at) => (variable.differs_in.includes(at) ? `${name} (differs)` : name);
  fill(mechanism, model.environments.map(marked));
  mechanism.onchange = () => {
    question.follows[index] = mechanism.selectedIndex;
    if (mechanism.selectedIndex === model.episodes[question.episode].environment) {
      delete question.follows[index];
    }
    ask();
  };

  // The scale stands still under a dragging hand.
  let bottom, top, dragging = false;
  onDrag(
    part("circle"),
    (event) => {
      const box = part("svg").getBoundingClientRect();
      dragging = true;
      set(top - (((event.clientY - box.top) / box.height) * VIEW_HEIGHT * (top - bottom)) / HEIGHT);
    },
    () => {
      dragging = false;
      ask();
    },
  );

  return (answer) => {
    const recorded = answer.recorded[index], forecast = answer.forecast[index];
    const unedited = answer.unedited?.[index] ?? [], widths = answer.half_widths?.[index] ?? [];
    const [lower, upper] = [-1, 1].map((sign) =>
      widths.map((width, at) => (forecast[at] === null ? null : forecast[at] + sign * width)),
    );
    if (variable.labels) [bottom, top] = [variable.lowest - 0.2, variable.highest + 0.2];
    else if (!dragging) {
      const every = [recorded, forecast, unedited, lower, upper].flat().filter((v) => v !== null);
      const least = Math.min(...every), most = Math.max(...every);
      const reach = Math.max(0.56 * (most - least), 0.05 * (variable.highest - variable.lowest));
      const middle = every.length ? (least + most) / 2 : variable.lowest;
      [bottom, top] = [middle - reach, middle + reach];
    }
    const x = (time) => (WIDTH * (time - answer.around[0])) / (model.horizon - answer.around[0]);
    const y = (value) => (HEIGHT * (top - value)) / (top - bottom);
    const line = (times, values) =>
      values
        .map((value, at) => {
          const pen = at && values[at - 1] !== null ? "L" : "M";
          return value === null ? "" : `${pen}${x(times[at]).toFixed(1)},${y(value).toFixed(1)}`;
        })
        .join("");
    const draw = (selector, attributes) =>
      Object.entries(attributes).forEach((one) => part(selector).setAttribute(...one));
    const back = line([...answer.ahead].reverse(), [...lower].reverse()).replace("M", "L");
    draw(".band", { d: line(answer.ahead, upper) + back });
    draw(".recorded", { d: line(answer.around, recorded) });
    draw(".unedited", { d: line(answer.ahead, unedited) });
    draw(".forecast", { d: line(answer.ahead, forecast) });
    draw(".now", { x1: x(0), x2: x(0) });
    draw(".present", { x: x(0) });
    draw("circle", { cx: x(0), cy: y(forecast[0] ?? (top + bottom) / 2) });
    part(".highest").textContent = variable.labels?.at(-1) ?? rounded(top, top - bottom);
    part(".lowest").textContent = variable.labels?.[0] ?? rounded(bottom, top - bottom);
    mechanism.selectedIndex = question.follows[index] ?? model.episodes[question.episode].environment;
    element.classList.toggle("touched", Boolean(answer.touched?.[index]));
    show(question.values[index] ?? forecast[0], index in question.values || index in question.follows);
  };
}
