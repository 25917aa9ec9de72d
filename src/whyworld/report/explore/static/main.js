// One question, which every control edits, and the newest answer to it.

import { actionCard, variableCard } from "./cards.js";
import { byId, duration, fill } from "./dom.js";
import { stage } from "./stage.js";

const MILLISECONDS_A_FRAME = 100, STEPS_A_HORIZON = 25, FEW_VARIABLES = 12;
const question = { episode: 0, frame: 0, values: {}, actions: {}, follows: {} };
let asking = false, outdated = false, player = null;

async function fetched(path, body) {
  const sent = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(path, sent).catch(() => {
    throw new Error("The server has stopped. Run whyworld explore again.");
  });
  const content = await response.json();
  if (!response.ok) throw new Error(content.detail);
  return content;
}

/** One request at a time. Edits made meanwhile go together in the next. */
async function ask() {
  outdated = true;
  if (asking) return;
  asking = document.body.ariaBusy = true;
  while (outdated) {
    outdated = false;
    try {
      const answer = await fetched("api/forecast", question);
      views.forEach((view) => view(answer));
      byId("problem").hidden = true;
    } catch (error) {
      Object.assign(byId("problem"), { textContent: error.message, hidden: false });
    }
  }
  asking = document.body.ariaBusy = false;
}

function showControls(answer) {
  const episode = model.episodes[question.episode];
  const followed = new Set(model.variables.map((_, at) => question.follows[at] ?? episode.environment));
  byId("environment").value = followed.size === 1 ? [...followed][0] : model.environments.length;
  byId("frame").max = episode.frames - 1;
  byId("frame").value = question.frame;
  const time = model.step ? `${duration(question.frame, model.step)}, ` : "";
  byId("moment").textContent = `${time}row ${answer.row}`;
  byId("reset").disabled = !answer.unedited;
}

/** Moved variables belong to a moment, so they are let go with it. */
function goTo(frame) {
  question.frame = Math.min(frame, model.episodes[question.episode].frames - 1);
  question.values = {};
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

const model = await fetched("api/overview");
const views = [
  showControls,
  ...(model.image ? [stage(model, question, ask)] : []),
  ...model.actions.map((_, index) => actionCard(model, index, question, ask)),
  ...model.variables.map((_, index) => variableCard(model, index, question, ask)),
];

fill(byId("episode"), model.episodes.map((episode, index) => `${index}: ${episode.name}`));
fill(byId("environment"), [...model.environments, "a mixture"]);
byId("environment").lastChild.disabled = true;
byId("environment-choice").hidden = model.environments.length < 2;
byId("actions-part").hidden = !model.actions.length;
byId("actions-hint").textContent = model.switches
  ? "One that you set is done once, and the recorded ones follow."
  : "One that you set is held from now on. The others are replayed as recorded.";
byId("filter").hidden = model.variables.length <= FEW_VARIABLES;

byId("episode").onchange = ({ target }) => openEpisode(target.selectedIndex);
byId("frame").oninput = ({ target }) => goTo(target.valueAsNumber);
byId("play").onclick = togglePlaying;
byId("environment").onchange = ({ target }) => {
  const own = target.selectedIndex === model.episodes[question.episode].environment;
  question.follows = own ? {} : { ...model.variables.map(() => target.selectedIndex) };
  ask();
};
byId("reset").onclick = () => {
  Object.assign(question, { values: {}, actions: {}, follows: {} });
  ask();
};
byId("filter").oninput = ({ target }) =>
  model.variables.forEach(({ name }, at) => {
    byId("variables").children[at].hidden = !name.toLowerCase().includes(target.value.toLowerCase());
  });
openEpisode(0);
