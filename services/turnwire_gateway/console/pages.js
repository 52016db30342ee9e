// The pages, in the order of their links. The first is shown where the address names none.
//
// A page is made with the person's identity and the tabs' stream. It has an `element`, a
// `refresh()`, and perhaps `open({parts, query})` for each address, `close()`, and a `tick()` that
// is called twice a second while the page is current.

import { ConversationsPage } from "./conversations.js";
import { InboxPage } from "./inbox.js";
import { OverviewPage } from "./overview.js";
import { ToolsPage } from "./tools.js";
import { TurnsPage } from "./turns.js";

export const PAGES = new Map([
  ["overview", { title: "Overview", Page: OverviewPage }],
  ["turns", { title: "Turns", Page: TurnsPage }],
  ["conversations", { title: "Conversations", Page: ConversationsPage }],
  ["approvals", { title: "Approvals", Page: InboxPage }],
  ["tools", { title: "Tools", Page: ToolsPage }],
]);
