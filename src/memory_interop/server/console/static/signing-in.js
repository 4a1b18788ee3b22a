// Gets a token: from the link that `memory-interop ui` prints, from this tab, from the issuer, or from the person.

import { ask, token } from "./api.js";
import { toast } from "./dialog.js";
import { button, byId, h } from "./dom.js";
import * as issuer from "./issuer.js";
import { address, defaultToSpace, go, inSpace, place } from "./state.js";

const WRONG = "That token is unknown, expired or revoked. Check that all of it was copied, or ask for a new one.",
  ENDED = "Your sign-in has ended: it expired, or was revoked. Sign in again.";
const MOST_ATTEMPTS = 3; // of one request, in case servers disagree about a new token
const codeInAddress = () => new URLSearchParams(location.hash.slice(1)).get("code");
const forEver = () => new Promise(() => {});

/** Resolves to the caller's token, as /v1/me describes it. */
export async function signIn() {
  document.head.append(h("link", { rel: "stylesheet", href: "signing-in.css" }));
  addEventListener("hashchange", () => codeInAddress() && location.reload());
  if (issuer.openedFor()) await signInForTab(issuer.openedFor());
  const me = (await resume().catch(prompt)) ?? (await prompt());
  defaultToSpace(me.own_space);
  issuer.renewInTime();
  holdRefusedRequests(me);
  byId("sign-out").onclick = signOut;
  return me;
}

function signOut() {
  issuer.endSession();
  history.replaceState(null, "", location.pathname);
  location.reload();
}

async function resume() {
  if (issuer.isBackFromIssuer()) return enter(await issuer.finishSigningIn());
  const code = codeInAddress();
  if (code) {
    history.replaceState(null, "", address());
    try {
      token.keep((await ask("../console/sign-in", { method: "POST", secret: code })).secret, { shared: true });
    } catch (error) {
      if (!token.get()) throw error;
    }
  }
  if (!token.get()) return null;
  const me = await holder();
  if (me) return me;
  issuer.endSession();
  throw new Error(ENDED);
}

/** Whose token this tab has, after renewing it if need be. Null if it has ended. */
async function holder(mayRenew = true) {
  try {
    return await ask("me", { secret: token.get() ?? "none" });
  } catch (error) {
    if (error.status !== 401 && !isWrongTooOften(error)) throw error;
    return mayRenew && (await issuer.renew()) ? holder(false) : null;
  }
}

const isWrongTooOften = (error) => error.status === 429 && error.message.includes("unknown, expired or revoked");

/** Whether the token may read the space in the address, which another person's token may have left there. */
const opensThisSpace = async (secret) =>
  !place.space ||
  ask("head", { space: place.space, secret }).then(
    () => true,
    (error) => error.status !== 403,
  );

async function enter(session) {
  const me = await ask("me", { secret: session.secret });
  if (!(await opensThisSpace(session.secret))) {
    toast(`You may not read the space ${place.space}, so it was not opened.`);
    go(inSpace(null), { replace: true });
  }
  issuer.keepSession(session);
  return me;
}

const prompt = (cause) => showForm({ cause, accept: enter, throughIssuer: () => issuer.leaveForIssuer() });

/** Shows the form until `accept(session)` takes one, and resolves to its result. */
async function showForm({ cause, accept, throughIssuer }) {
  const form = byId("sign-in"),
    input = byId("token"),
    submit = form.querySelector("button:not([type=button])");
  const complain = (error) => Object.assign(byId("sign-in-problem"), { hidden: !error, textContent: error?.message });
  const { promise, resolve } = Promise.withResolvers();

  async function attempt(getSession) {
    complain();
    try {
      const session = await getSession();
      if (session) resolve(await accept(session));
    } catch (error) {
      complain(error.status === 401 || isWrongTooOften(error) ? new Error(WRONG) : error);
    }
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(() => {
      const secret = input.value.trim().replace(/^Bearer\s+/i, "");
      if (!/^[!-~]+$/.test(secret)) throw new Error("A token has only ASCII characters, and no blank. Copy it again.");
      return { secret };
    });
  };
  const name = await issuer.issuerName().catch(() => null);
  const offer = name
    ? [button(`Sign in with ${name}`, () => attempt(throughIssuer), "primary"), h("p.soft.or", "or")]
    : [];
  input.closest("label").before(...offer);
  submit.classList.toggle("primary", !name);
  complain(cause);
  form.hidden = false;
  (offer[0] ?? input).focus();
  const result = await promise;
  offer.forEach((element) => element.remove());
  form.reset();
  form.hidden = true;
  return result;
}

/** This window was opened to sign in for another, and never shows the console. */
async function signInForTab(tab) {
  const status = h("p", { role: "status" }, "Signing in…");
  byId("sign-in").replaceChildren(byId("sign-in").querySelector("h1"), status);
  byId("sign-in").hidden = false;
  try {
    if (!issuer.isBackFromIssuer()) return await issuer.leaveForIssuer(tab).then(forEver);
    await issuer.finishSigningIn();
    status.textContent = "Close this window, and go on where you were.";
    close();
  } catch (error) {
    status.replaceWith(h("p.problem", { role: "alert" }, `${error.message} You can close this window.`));
  }
  await forEver();
}

/**
 * A request that is refused for its token has done nothing. So it waits for a new token and is sent again, and no
 * screen has to know that a sign-in can end.
 */
function holdRefusedRequests(me) {
  const send = fetch;
  let replacing;
  window.fetch = async (url, options) => {
    const headers = new Headers(options?.headers);
    const isOurs = headers.get("Authorization") === `Bearer ${token.get()}` && !String(url).endsWith("/v1/me");
    for (let attempt = 1; ; attempt++) {
      const response = await send(url, { ...options, headers });
      if (response.status !== 401 || !isOurs || attempt === MOST_ATTEMPTS) return response;
      if (headers.get("Authorization") === `Bearer ${token.get()}`)
        await (replacing ??= replaceToken(me).finally(() => (replacing = null)));
      headers.set("Authorization", `Bearer ${token.get()}`);
    }
  };
}

async function replaceToken(me) {
  if (await issuer.renew()) return;
  // Loading afresh leaves nothing of the space on the page.
  if (!hasUnsavedText()) return forEver(location.reload());
  const next = await signInOverPage();
  // The page offers what the earlier token could do, until it is loaded again.
  if (JSON.stringify(next.grants) !== JSON.stringify(me.grants))
    toast("This sign-in has other rights. Reload the page once your text is saved.");
}

const hasUnsavedText = () =>
  [...document.querySelectorAll("textarea, input[type=text], input:not([type])")].some(
    (field) => field.value && field.checkVisibility(),
  );

async function signInOverPage() {
  const form = byId("sign-in"),
    focused = document.activeElement,
    waiting = new AbortController();
  const about = [
    h("h2", { id: "sign-in-title" }, "Sign in again"),
    h("p.soft", "Your sign-in expired, or was revoked. What you typed is kept, and you go on where you were."),
  ];
  const discard = button("Discard it and sign out", signOut, "quiet");
  const cover = h("dialog.signing-in", { "aria-labelledby": "sign-in-title", closedby: "none" }, form);
  cover.onclose = () => cover.isConnected && cover.showModal();
  form.querySelector("h1").after(...about);
  form.append(discard);
  document.body.append(cover);
  cover.showModal();

  async function accept(session) {
    const me = await ask("me", { secret: session.secret });
    if (!(await opensThisSpace(session.secret)))
      throw new Error(`That sign-in may not read the space ${place.space}, which your text is for. Use another.`);
    issuer.keepSession(session);
    return me;
  }

  const me = await showForm({ accept, throughIssuer: () => issuer.signInBeside(waiting.signal) });
  waiting.abort();
  [...about, discard].forEach((element) => element.remove());
  document.body.prepend(form);
  cover.remove();
  focused?.focus();
  return me;
}
