// Requests to the server, which answers only those with the token of its run.

const KEY = "whyworld token";
const given = new URLSearchParams(location.search).get("token");
// Fixed for the life of the page, so that it never shows one run's numbers under another's names.
const token = given ?? stored((storage) => storage.getItem(KEY));
let admitted = false;

/** A browser may be set to refuse storage. The token then stays in the address. */
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

/** Only this port's pages can read it, and so older tabs can follow a new run. */
function keepToken(storage) {
  storage.setItem(KEY, token);
  history.replaceState(null, "", location.pathname);
}

addEventListener("storage", ({ key }) => key === KEY && !admitted && location.reload());

export async function fetched(path, body) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, { headers, ...sent }).catch(() => {
    throw new Error("The server has stopped. Run whyworld explore again.");
  });
  if (response.status === 401 && admitted) location.reload();
  const content = await response.json().catch(() => null);
  if (!response.ok || !content) {
    throw new Error(content?.detail ?? "The server failed. See where whyworld explore runs for why.");
  }
  if (!admitted) stored(keepToken);
  admitted = true;
  return content;
}
