// #/sessions?q=&agent= searches. #/sessions/<key>?at=<seq>&cause=<id> shows a session, at an event or with a message's steps.
import { showList } from "./sessions/list.js";
import { showSession } from "./sessions/session.js";

export default function (view, { parts: [key], query, signal }) {
  return key ? showSession(view, key, query, signal) : showList(view, query, signal);
}
