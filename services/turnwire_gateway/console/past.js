// Reads the events that a conversation has had so far.

import { get, pathOf } from "./api.js";

export const COPIES = ["conversation.forked", "conversation.imported"];

/**
 * The latest `eventCount` events, or as many as reach back to the start of the turn `sought`.
 *
 * `more` is how many to ask for next, if there are earlier ones. `reachesBack` says that there are
 * none, but that the stored history holds more than the events do.
 */
export async function readPast(chat, eventCount, sought) {
  const first = await transcript(chat, { limit: 1 }).catch(unlessMissing);
  if (!first) return { events: [] };
  const { conversation, events: [oldest] } = first;
  const [from, events] = [Math.max(0, conversation.seq - eventCount), []];
  for (let page; oldest && page?.next !== null; ) {
    page = await transcript(chat, { after: page?.next ?? from });
    events.push(...page.events);
  }
  const hasMore = from >= oldest?.seq;
  const opens = (each) => each.request_id === sought && (each.received_at || each.unstarted);
  if (hasMore && sought && !events.some(opens)) return readPast(chat, 4 * eventCount, sought);
  const wasErased = events.some((each) => each.type === "conversation.erased");
  const isCopy = events.some((each) => COPIES.includes(each.type));
  const reachesBack = !hasMore && (isCopy || (oldest?.seq !== 1 && !wasErased));
  return { conversation, events, reachesBack, more: hasMore && 2 * eventCount };
}

export function transcript({ client, id }, query) {
  return get(pathOf(id, "transcript"), { client, ...query });
}

export function unlessMissing(error) {
  if (error.status !== 404) throw error;
}
