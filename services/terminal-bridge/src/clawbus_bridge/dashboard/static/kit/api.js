import { tr } from "./language.js";
import { search } from "./routes.js";

const STORED = "clawbus.credential";
const RETRY_MS = 1500;

export class ApiError extends Error {
  constructor(message, status = 0, code = null) {
    super(message);
    Object.assign(this, { status, code });
  }
}

const connected = (detail) => dispatchEvent(new CustomEvent("connection", { detail }));

export const isSignedIn = () => localStorage.getItem(STORED) !== null;

export async function signIn(code) {
  const response = await request("POST", "sign-in", { body: { code } });
  localStorage.setItem(STORED, (await response.json()).credential);
}

/** The browser lets go of its credential first, so that signing out needs no gateway. */
export async function signOut() {
  const revoking = api.post("sign-out", {}, { keepalive: true });
  dropCredential();
  await revoking.catch(() => {});
}

function dropCredential() {
  localStorage.removeItem(STORED);
  sessionStorage.clear();
  dispatchEvent(new Event("signedout"));
}

async function request(method, path, { query, body, signal, keepalive }) {
  const credential = localStorage.getItem(STORED);
  const headers = { Authorization: `Bearer ${credential}`, "Content-Type": "application/json" };
  const options = { method, headers, signal, keepalive, body: JSON.stringify(body), credentials: "same-origin" };
  const response = await fetch(path + search(query), options).catch((error) => {
    if (error.name === "AbortError") throw error;
    connected(false);
    throw new ApiError(tr("The gateway is not answering. Check that it is running."));
  });
  if (response.ok) {
    connected(true);
    return response;
  }
  const { error } = await response.json().catch(() => ({}));
  if (response.status === 401 && path !== "sign-in" && credential === localStorage.getItem(STORED)) dropCredential();
  throw new ApiError(error?.message ?? tr("The request failed ({status}).", response), response.status, error?.code);
}

async function json(method, path, options) {
  const response = await request(method, `api/${path}`, options);
  return response.status === 204 ? null : response.json();
}

/** Paths start below /dashboard/api/. A failure throws an ApiError, which is shown as a toast unless it is caught. */
export const api = {
  get: (path, query, options) => json("GET", path, { query, ...options }),
  post: (path, body = {}, options) => json("POST", path, { body, ...options }),
  put: (path, body = {}, options) => json("PUT", path, { body, ...options }),
  delete: (path, query, options) => json("DELETE", path, { query, ...options }),
  blob: async (path, query, options) => (await request("GET", `api/${path}`, { query, ...options })).blob(),
};

/**
 * Calls onValue for each value of a `live` route until the signal aborts, and reconnects by itself.
 * The query may be a function, to go on from the last value seen. A hidden tab lets go of its
 * connection, since a browser allows only six to one host.
 */
export async function live(path, query, onValue, signal) {
  while (!signal.aborted) {
    if (document.hidden) await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
    const attempt = new AbortController();
    const either = AbortSignal.any([signal, attempt.signal]);
    document.addEventListener("visibilitychange", () => attempt.abort(), { signal: either });
    try {
      const options = { query: typeof query === "function" ? query() : query, signal: either };
      const response = await request("GET", `api/${path}`, options);
      for await (const line of lines(response)) if (line && !either.aborted) onValue(JSON.parse(line));
    } catch (error) {
      if (either.aborted) continue;
      if (!(error instanceof ApiError) || (error.status >= 400 && error.status < 500)) throw error;
      connected(false);
    } finally {
      attempt.abort();
    }
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
}

async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (true) {
    const { done, value } = await reader.read().catch(() => Promise.reject(new ApiError(tr("The gateway is not answering. Check that it is running."))));
    if (done) return;
    const parts = (rest + value).split("\n");
    rest = parts.pop();
    yield* parts;
  }
}
