// Whether what the page shows answers what its controls ask, and if not, why.

import { byId } from "./dom.js";

// Up to about a second, a wait does not break the flow of thought (Nielsen, 1993).
const PATIENCE_MILLISECONDS = 1000;

function mark(problem, retry) {
  const shown = !byId("main").hidden;
  document.body.classList.toggle("stale", Boolean(problem));
  byId("problem").hidden = !problem;
  byId("reason").textContent = problem && shown ? `${problem} What is greyed out is out of date.` : problem;
  Object.assign(byId("retry"), { hidden: !retry, onclick: retry });
}

/** Tells whether `work` succeeded. While it is slow, and once it has failed, the page says so. */
export async function watched(work, retry) {
  const timer = setTimeout(mark, PATIENCE_MILLISECONDS, "The server has not answered yet.");
  try {
    await work();
    mark("");
    return true;
  } catch (error) {
    mark(error.message, retry);
    return false;
  } finally {
    clearTimeout(timer);
  }
}
