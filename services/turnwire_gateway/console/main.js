// Signs in, shows the page that the address names, and keeps it fresh.
//
// A page has an `element`, a `refresh()`, and perhaps `open(...rest of the address)` and `close()`.

import { get, pause, session } from "./api.js";
import { ConversationsPage } from "./conversations.js";
import { fill } from "./dom.js";
import { count } from "./format.js";
import { InboxPage } from "./inbox.js";
import { ToolsPage } from "./tools.js";

const REFRESH_MS = 1000;
const PAGES = new Map([
  ["conversations", ConversationsPage],
  ["approvals", InboxPage],
  ["tools", ToolsPage],
]);

const byId = (id) => document.getElementById(id);
let page;

function route(me) {
  const [, asked, ...rest] = location.hash.split("/").map(decodeURIComponent);
  const name = PAGES.has(asked) ? asked : "conversations";
  const Page = PAGES.get(name);
  if (!(page instanceof Page)) {
    page?.close?.();
    page = new Page(me);
    fill(byId("page"), page.element);
  }
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
  page.open?.(...rest);
  return refresh();
}

async function refresh() {
  try {
    const [{ total }] = await Promise.all([get("approvals", { limit: 1 }), page.refresh()]);
    Object.assign(byId("waiting"), { textContent: count(total), hidden: !total });
    document.title = total ? `(${count(total)}) Turnwire` : "Turnwire";
    fill(byId("connection"));
  } catch (error) {
    if (error.status === 401) signOut();
    fill(byId("connection"), `Not up to date: ${error.message}`);
  }
}

function signOut() {
  session.signOut();
  location.reload();
}

async function enter() {
  let me;
  try {
    me = await get("me");
  } catch (error) {
    session.signOut();
    byId("sign-in").hidden = false;
    const problem = error.status === 401 ? "That token is not valid." : error.message;
    fill(byId("sign-in-problem"), problem);
    return;
  }
  byId("sign-in").remove();
  byId("app").hidden = false;
  fill(byId("who"), `${me.name} · ${me.role}`);
  addEventListener("hashchange", () => route(me));
  await route(me);
  for (;;) {
    await pause(REFRESH_MS);
    if (!document.hidden) await refresh();
  }
}

byId("sign-out").onclick = signOut;
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  session.signIn(byId("token").value.trim());
  enter();
};
if (session.token) enter();
else byId("sign-in").hidden = false;
