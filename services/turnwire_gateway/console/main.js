// Signs in. Only the gateway's word that a token is not valid signs anyone out.

import { get, pause, session } from "./api.js";
import { fill } from "./dom.js";
import { Frame } from "./frame.js";

const RETRY_MS = 1000;
const INVALID = "That token is not valid.";

const byId = (id) => document.getElementById(id);

function signOut() {
  session.signOut();
  location.reload();
}

function askForToken(problem) {
  session.signOut();
  byId("sign-in").hidden = false;
  fill(byId("sign-in-problem"), problem);
}

/** Returns null if the token is not valid. */
async function identify() {
  for (; ; await pause(RETRY_MS)) {
    try {
      return await get("me");
    } catch (error) {
      if (error.status === 401) return null;
      fill(byId("connection"), `${error.message} Trying again…`);
    }
  }
}

async function enter() {
  byId("sign-in-button").disabled = true;
  // A header cannot hold other characters.
  const me = /^[!-~]+$/.test(session.token) && (await identify());
  byId("sign-in-button").disabled = false;
  fill(byId("connection"));
  if (!me) return askForToken(INVALID);
  byId("sign-in").remove();
  byId("app").hidden = false;
  new Frame(me, signOut);
}

byId("sign-out").onclick = signOut;
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  session.signIn(byId("token").value.trim());
  enter();
};
if (session.token) enter();
else askForToken();
