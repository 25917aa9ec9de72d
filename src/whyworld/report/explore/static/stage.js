// The frames, and what a click in the present one means.

import { byId, clamp, duration, fill, onDrag } from "./dom.js";
import { question, stepOn } from "./question.js";

/** Each object's place is two variables, and a drag carries the nearest object. */
function movingObjects(model) {
  const [height, width] = model.image;
  let held;
  byId("hint").textContent = "Drag an object, and see where everything goes from there.";
  return {
    marks: (answer) =>
      answer.forecast.filter((_, at) => at % 2 === 0).map(([x], object) => ({
        // One that is out of sight waits outside the frame.
        x: x === null ? -1 : (x + 0.5) / width,
        y: (answer.forecast[2 * object + 1][0] + 0.5) / height,
        edited: 2 * object in question.values || 2 * object + 1 in question.values,
      })),
    point(x, y, marks) {
      if (marks) {
        const distances = marks.map((mark) => Math.hypot(mark.x - x, mark.y - y));
        held = distances.indexOf(Math.min(...distances));
      }
      Object.assign(question.values, { [2 * held]: x * width - 0.5, [2 * held + 1]: y * height - 0.5 });
    },
  };
}

/** The frame stands for a range of two actions. Which two is the user's to say. */
function choosingActions(model, ask) {
  const axes = [byId("across"), byId("upward")];
  axes.forEach((select, at) => {
    fill(select, model.actions.map((action) => action.name));
    select.selectedIndex = Math.min(at, model.actions.length - 1);
  });
  byId("axes").hidden = false;
  byId("axes").onchange = ask;
  byId("hint").textContent = model.switches
    ? "Click in the frame to act there. Each click goes on from the last."
    : "Click in the frame to set two actions. They first show in the frame after the next.";
  const span = (action) => action.span ?? [action.lowest, action.highest];
  const turned = (share, axis) => (axis && !byId("way").selectedIndex ? 1 - share : share);
  return {
    marks(answer) {
      const [x, y] = axes.map(({ selectedIndex }, axis) => {
        const [lowest, highest] = span(model.actions[selectedIndex]);
        const value = question.actions[selectedIndex] ?? answer.actions[selectedIndex];
        return turned((value - lowest) / (highest - lowest), axis);
      });
      return [{ x, y, edited: Object.keys(question.actions).length > 0 }];
    },
    point(x, y, isPress) {
      const shares = [x, y], hasClicked = axes.every((axis) => axis.selectedIndex in question.actions);
      if (isPress && model.switches && hasClicked) stepOn(model);
      for (const axis of [1, 0]) {
        const index = axes[axis].selectedIndex, [lowest, highest] = span(model.actions[index]);
        question.actions[index] = lowest + turned(shares[axis], axis) * (highest - lowest);
      }
    },
  };
}

export function stage(model, edit, ask) {
  const hand = model.objects
    ? movingObjects(model)
    : model.actions.length && choosingActions(model, ask);
  let latest;
  byId("stage").hidden = false;
  onDrag(byId("marks"), (event, press) => {
    if (!hand || !latest) return;
    const box = byId("marks").getBoundingClientRect();
    const x = (event.clientX - box.left) / box.width, y = (event.clientY - box.top) / box.height;
    edit(() => hand.point(clamp(x, 0, 1), clamp(y, 0, 1), event === press && hand.marks(latest)));
  });
  // A model that remembers more than a frame cannot start from a single one.
  byId("advance").hidden = !model.steppable;
  byId("advance").onclick = () => edit(() => stepOn(model));

  return (answer, asked) => {
    const [now, next, ...later] = (latest = answer).frames;
    byId("now").src = now.source;
    byId("next").src = next.source;
    const how = Object.keys(asked.values).length ? ", as you set it" : asked.earlier.length ? ", as predicted" : "";
    byId("now-caption").textContent = `Now${how}`;
    byId("later").replaceChildren(
      ...later.map(({ source, ahead }) => {
        const [figure, image, caption] = ["figure", "img", "figcaption"].map((tag) =>
          document.createElement(tag),
        );
        caption.textContent = `+${duration(ahead, model.step)}`;
        figure.append(Object.assign(image, { src: source, alt: "A later forecast" }), caption);
        return figure;
      }),
    );
    byId("marks").replaceChildren(
      ...(hand ? hand.marks(answer) : []).map(({ x, y, edited }) => {
        const mark = document.createElement("i");
        mark.classList.toggle("edited", edited);
        Object.assign(mark.style, { left: `${100 * x}%`, top: `${100 * y}%` });
        return mark;
      }),
    );
    if (answer.touched) {
      const names = model.variables.filter((_, at) => answer.touched[at]).map((one) => one.name);
      const past = answer.replayed ? "The recorded" : "The assumed";
      const whose = Object.keys(asked.actions).length ? "This" : past;
      byId("touched").textContent = `${whose} action touches ${names.join(", ") || "nothing"}.`;
    }
  };
}
