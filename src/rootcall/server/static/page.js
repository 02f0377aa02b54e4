// Keeps the page current, and sends its forms to the API. Every part of the page is rendered by the server.
"use strict";

const EVENTS = ["opened", "tool_called", "triaged", "turn", "notice", "closed", "joined", "alert_ended", "resolved",
  "approval", "asked", "answered", "delivered"];
const POLL_MS = 3000;
const rendered = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));
let refreshing = false;
let stale = false;

async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  try {
    while (stale) {
      stale = false;
      const reply = await fetch(location.href, { headers: { Accept: "text/html" } });
      if (reply.status === 401) location.reload();
      if (reply.ok) swap(new DOMParser().parseFromString(await reply.text(), "text/html"));
      await new Promise((resume) => setTimeout(resume, 250));
    }
  } catch {
    // The server is away. The next event, or the next poll, tries again.
  } finally {
    refreshing = false;
  }
}

function swap(page) {
  document.title = page.title;
  for (const fresh of page.querySelectorAll("[data-live]")) {
    if (rendered.get(fresh.id) === fresh.outerHTML) continue;
    rendered.set(fresh.id, fresh.outerHTML);
    document.getElementById(fresh.id)?.replaceWith(fresh);
  }
  show();
}

// The server writes times in UTC. Each one that has a `data-format` is rewritten here in the reader's zone.
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const FORMATS = {
  clock: (at) => `${at.hour}:${at.minute}:${at.second}`,
  minute: (at) => `${at.hour}:${at.minute}`,
  day: (at) => `${Number(at.day)} ${MONTHS[at.month - 1]}`,
  full: (at) => `${FORMATS.day(at)} ${at.year}, ${FORMATS.clock(at)}`,
};
const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";

function showTimes(timeZone) {
  const two = "2-digit";
  const calendar = new Intl.DateTimeFormat("en-GB", {
    timeZone, year: "numeric", month: two, day: two, hour: two, minute: two, second: two, hourCycle: "h23", timeZoneName: "short",
  });
  const read = (time) => Object.fromEntries(calendar.formatToParts(time).map((part) => [part.type, part.value]));
  // A zone's name changes with the season, so each name is that of the last time before it on the page.
  let at = read(Date.now());
  for (const element of document.querySelectorAll("time[datetime], [data-time], [data-zone]")) {
    const time = Date.parse(element.getAttribute("datetime") ?? element.dataset.time ?? element.dataset.zone);
    if (!Number.isNaN(time)) at = read(time);
    if ("zone" in element.dataset) element.textContent = at.timeZoneName;
    else if (Number.isNaN(time)) continue;
    else if (element.dataset.format in FORMATS) element.textContent = FORMATS[element.dataset.format](at);
    else if (element.title) element.title = `${FORMATS.full(at)} ${at.timeZoneName}`;
  }
  document.documentElement.dataset.timeZone = timeZone;
}

function show() {
  showTimes(ownZone);
  document.dispatchEvent(new Event("rootcall:shown"));
}
document.addEventListener("DOMContentLoaded", show); // by then every deferred script is listening

function complain(text) {
  const toast = document.getElementById("toast");
  toast.textContent = text;
  toast.hidden = false;
  setTimeout(() => (toast.hidden = true), 8000);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  const fields = [...new FormData(form, event.submitter)].filter(([, value]) => value !== "");
  const buttons = form.querySelectorAll("button");
  buttons.forEach((button) => (button.disabled = true));
  try {
    const reply = await fetch(form.dataset.post, {
      method: "POST",
      headers: { "X-CSRF-Token": document.querySelector("meta[name=csrf]").content },
      body: JSON.stringify(Object.fromEntries(fields)),
    });
    const body = await reply.json();
    if (!reply.ok) complain(body.detail);
    else if ("open" in form.dataset) location.assign(`/cases/${body.id}`);
    else form.reset();
    refresh();
  } catch {
    complain("The server did not answer. Look at the page again before you retry.");
  } finally {
    buttons.forEach((button) => (button.disabled = false));
  }
});

document.addEventListener("change", (event) => {
  if (event.target.matches("[data-filter] select")) event.target.form.submit();
});

// A browser allows few connections to one server, so a tab that nobody is looking at holds none.
const streamed = document.querySelector("[data-events]");
let stream;
function listen() {
  stream?.close();
  if (document.hidden || !streamed) return;
  stream = new EventSource(document.querySelector("[data-events]").dataset.events);
  EVENTS.forEach((name) => stream.addEventListener(name, refresh));
}
document.addEventListener("visibilitychange", listen);
listen();
if (document.querySelector("[data-poll]")) setInterval(() => document.hidden || refresh(), POLL_MS);
