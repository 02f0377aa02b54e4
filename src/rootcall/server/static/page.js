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
}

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
