// Signing in through the company's issuer. The server talks to it; this tab keeps what ties the two halves together.

import { ask, token } from "./api.js";

const PENDING = "memory-interop.signing-in",
  RENEWAL = "memory-interop.renewal",
  CHANNEL = "memory-interop.signed-in";
const LONGEST_TIMER_MS = 2 ** 31 - 1,
  RETRY_MS = 10_000;
const redirect_uri = new URL(".", location.href).href;
const step = (name, body) => ask(`../console/issuer${name}`, { body, secret: "none" });
const stored = (name) => JSON.parse(sessionStorage.getItem(name));
let timer, renewing;

/** The issuer's host, or null if the console has none. */
export const issuerName = async () => (await step("")).name;

/** Leaves the page. With `forTab`, this is a window that signs in for that tab, and closes. */
export async function leaveForIssuer(forTab) {
  const { url, state, verifier } = await step("/start", { redirect_uri });
  sessionStorage.setItem(PENDING, JSON.stringify({ state, verifier, forTab, fragment: forTab ? "" : location.hash }));
  location.assign(url);
}

/** Signs in from another window, so that this page stays as it is. Resolves to what `keepSession` takes. */
export function signInBeside(signal) {
  const tab = crypto.getRandomValues(new Uint32Array(4)).join("-"),
    channel = new BroadcastChannel(CHANNEL);
  signal.addEventListener("abort", () => channel.close());
  open(`${redirect_uri}#for-tab=${tab}`, "_blank", "popup,noopener,width=520,height=680");
  return new Promise((resolve) => (channel.onmessage = ({ data }) => data.forTab === tab && resolve(data.session)));
}

export const isBackFromIssuer = () => new URLSearchParams(location.search).has("state");

/** The tab that this window signs in for, if it was opened for that. */
export const openedFor = () =>
  new URLSearchParams(location.hash.slice(1)).get("for-tab") ?? (isBackFromIssuer() ? stored(PENDING)?.forTab : null);

/** Trades the code in the address for a session, and puts back the address that the person left from. */
export async function finishSigningIn() {
  const given = new URLSearchParams(location.search),
    pending = stored(PENDING);
  sessionStorage.removeItem(PENDING);
  history.replaceState(null, "", location.pathname + (pending?.fragment ?? ""));
  dispatchEvent(new PopStateEvent("popstate"));
  if (given.get("state") !== pending?.state) throw new Error("That sign-in was not started in this tab. Start again.");
  if (given.get("error") === "access_denied") throw new Error("Signing in was cancelled, or is not allowed for you.");
  if (!given.has("code"))
    throw new Error(`The sign-in service refused: ${given.get("error_description") ?? given.get("error")}`);
  const session = await step("/finish", { code: given.get("code"), verifier: pending.verifier, redirect_uri });
  if (pending.forTab) new BroadcastChannel(CHANNEL).postMessage({ forTab: pending.forTab, session });
  return session;
}

/** A typed token is a session with only a `secret`. */
export function keepSession({ secret, seconds, refresh_token }) {
  endSession();
  token.keep(secret);
  if (refresh_token)
    sessionStorage.setItem(RENEWAL, JSON.stringify({ refresh_token, due: Date.now() + 800 * seconds }));
  renewInTime();
}

export function endSession() {
  clearTimeout(timer);
  token.forget();
  sessionStorage.removeItem(RENEWAL);
}

/** Renews the issuer's token before it ends, if the issuer allows that. */
export function renewInTime(delay = stored(RENEWAL)?.due - Date.now()) {
  clearTimeout(timer);
  if (stored(RENEWAL)) timer = setTimeout(renew, Math.min(Math.max(delay, 1000), LONGEST_TIMER_MS));
}

/** Resolves to whether there is a new token. A refresh token may work only once, so callers share one attempt. */
export function renew() {
  const { refresh_token } = stored(RENEWAL) ?? {};
  if (!refresh_token) return false;
  const isStillWanted = () => stored(RENEWAL)?.refresh_token === refresh_token;
  return (renewing ??= step("/renew", { refresh_token })
    .then(
      (session) => {
        if (isStillWanted()) keepSession({ ...session, refresh_token: session.refresh_token ?? refresh_token });
        return true;
      },
      (error) => {
        if (error.status !== 400) renewInTime(RETRY_MS);
        else if (isStillWanted()) sessionStorage.removeItem(RENEWAL);
        return false;
      },
    )
    .finally(() => (renewing = null)));
}
