// The controls of the whole page, and the newest answer to their question.

import { actionCard, variableCard } from "./cards.js";
import { byId, counted, duration, fill } from "./dom.js";
import { canUndo, dropEdits, moveTo, question, remember, undo } from "./question.js";
import { fetched } from "./server.js";
import { stage } from "./stage.js";
import { watched } from "./status.js";

const MILLISECONDS_A_FRAME = 100, STEPS_A_HORIZON = 25, FEW_VARIABLES = 12;
let model, views, asking = false, outdated = false, player = null;

async function showAnswer() {
  const asked = structuredClone(question), answer = await fetched("api/forecast", asked);
  views.forEach((view) => view(answer, asked));
  byId("main").hidden = false;
}

/** One request at a time. Edits made meanwhile go together in the next. */
async function ask() {
  outdated = true;
  byId("undo").disabled = !canUndo();
  if (asking) return;
  asking = document.body.ariaBusy = true;
  while (outdated) {
    outdated = false;
    if (!(await watched(showAnswer, ask)) && player) togglePlaying();
  }
  asking = document.body.ariaBusy = false;
}

function edit(change) {
  remember();
  change();
  ask();
}

/** Says where the actions come from, which past the end of a recording is not the recording. */
function actionsHint({ replayed }) {
  const set = model.switches
    ? "One that you set is done once, in this frame."
    : "One that you set is held from the first forecast frame, as with predict --do.";
  if (replayed >= model.horizon) return `${set} The rest are replayed as recorded.`;
  const recording = replayed
    ? `The recorded ones end after ${counted(replayed, "frame")}. From there`
    : "None are recorded from here on, so";
  const driven = model.driven.map((index) => model.actions[index].name).join(", ");
  const others = model.driven.length < model.actions.length ? ", and the others keep their last value" : "";
  return `${set} ${recording} ${driven ? `the learned controller chooses ${driven}${others}` : "the last is held"}.`;
}

function showControls(answer, asked) {
  const episode = model.episodes[question.episode], steps = asked.earlier.length;
  const followed = new Set(model.variables.map((_, at) => question.follows[at] ?? episode.environment));
  byId("environment").value = followed.size === 1 ? [...followed][0] : model.environments.length;
  byId("frame").max = episode.frames - 1;
  byId("frame").value = question.frame;
  const time = model.step ? `${duration(asked.frame, model.step)}, ` : "";
  byId("moment").textContent = `${time}row ${answer.row}${steps ? ` + ${counted(steps, "step")}` : ""}`;
  byId("reset").disabled = !answer.unedited && !steps;
  byId("actions-hint").textContent = actionsHint(answer);
}

function goTo(frame) {
  moveTo(model, frame);
  ask();
}

function openEpisode(index) {
  const { frames } = model.episodes[(question.episode = index)];
  goTo(Math.max(model.context - 1, Math.floor((frames - model.horizon) / 3)));
}

function togglePlaying() {
  const last = () => model.episodes[question.episode].frames - 1;
  function advance() {
    if (question.frame >= last()) togglePlaying();
    else if (!asking) goTo(question.frame + Math.ceil(model.horizon / STEPS_A_HORIZON));
  }
  if (!player && question.frame >= last()) goTo(0);
  player = player ? clearInterval(player) : setInterval(advance, MILLISECONDS_A_FRAME);
  byId("play").textContent = player ? "Pause" : "Play";
}

async function layOut() {
  model = await fetched("api/overview");
  views = [
    showControls,
    ...(model.image ? [stage(model, edit, ask)] : []),
    ...model.actions.map((_, index) => actionCard(model, index, edit)),
    ...model.variables.map((_, index) => variableCard(model, index, edit, ask)),
  ];
  fill(byId("episode"), model.episodes.map((episode, index) => `${index}: ${episode.name}`));
  fill(byId("environment"), [...model.environments, "a mixture"]);
  byId("environment").lastChild.disabled = true;
  byId("environment-choice").hidden = model.environments.length < 2;
  byId("actions-part").hidden = !model.actions.length;
  byId("filter").hidden = model.variables.length <= FEW_VARIABLES;
  document.body.classList.remove("empty");
}

byId("episode").onchange = ({ target }) => openEpisode(target.selectedIndex);
byId("frame").oninput = ({ target }) => goTo(target.valueAsNumber);
byId("play").onclick = togglePlaying;
byId("environment").onchange = ({ target }) => {
  const own = target.selectedIndex === model.episodes[question.episode].environment;
  edit(() => (question.follows = own ? {} : { ...model.variables.map(() => target.selectedIndex) }));
};
byId("undo").onclick = () => {
  undo();
  ask();
};
byId("reset").onclick = () => edit(dropEdits);
byId("filter").oninput = ({ target }) =>
  model.variables.forEach(({ name }, at) => {
    byId("variables").children[at].hidden = !name.toLowerCase().includes(target.value.toLowerCase());
  });

if (await watched(layOut, () => location.reload())) openEpisode(0);
else document.body.ariaBusy = false;
