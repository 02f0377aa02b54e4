// Keeps the page current, and sends its forms to the API. Every part of the page is rendered by the server.
//
//   data-live      on a part with an id: it is replaced when the server's version changes
//   data-events    the address of a stream whose events call for a refresh
//   data-poll      refresh every few seconds for as long as this is on the page
//   data-post      on a form: send it to this address as JSON. With it may go data-method, data-open (go to the case
//                  that it made), data-done (say this afterwards) and data-output (put the outcome in this element)
//
// Other scripts may call `refresh()` and `complain(text)`, and listen for `rootcall:shown` on the document.

const EVENTS = ["opened", "tool_called", "triaged", "turn", "notice", "closed", "joined", "alert_ended", "resolved",
  "approval", "asked", "answered", "delivered", "reviewed"];
const POLL_MS = 3000;
const HEARTBEAT_MS = 15000; // a quiet stream does not show that the server is still there
const OVERDUE_MS = 8000; // a refresh that takes longer marks the page as out of date
const GIVE_UP_MS = 30000;
const FOCUSABLE = "a[href], button, input, select, textarea, summary, [tabindex]";
const root = document.documentElement;
const rendered = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));
let title = document.title;
let heard = Date.now();
let refreshing = false;
let stale = false;

async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  while (stale) {
    stale = false;
    const overdue = setTimeout(markLost, OVERDUE_MS, "The server is not answering.");
    const problem = await reload().catch(() => "The server cannot be reached.");
    clearTimeout(overdue);
    markLost(problem);
    await new Promise((resume) => setTimeout(resume, 250));
  }
  refreshing = false;
}

// Fetch the page and put its changed parts in place. Return what went wrong, if anything did.
async function reload() {
  const headers = { Accept: "text/html", "X-Refresh": "1" };
  const reply = await fetch(location.href, { headers, signal: AbortSignal.timeout(GIVE_UP_MS) });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const csrf = page.querySelector("meta[name=csrf]"); // a proxy's own page has none
  if (csrf && [401, 403, 404].includes(reply.status)) location.reload();
  if (!csrf) return `Something other than rootcall answered (HTTP ${reply.status}).`;
  if (!reply.ok) return page.getElementById("problem")?.textContent ?? "You are signed out.";
  document.querySelector("meta[name=csrf]").content = csrf.content;
  heard = Date.now();
  swap(page);
  if (stream?.readyState === EventSource.CLOSED) setTimeout(listen, POLL_MS);
}

function markLost(problem) {
  root.toggleAttribute("data-lost", Boolean(problem));
  document.title = problem ? `Out of date: ${title}` : title;
  const banner = document.getElementById("lost");
  const reason = banner.querySelector("b");
  if (problem && (banner.hidden || reason.textContent !== problem)) {
    reason.textContent = problem;
    banner.querySelector("time").dateTime = new Date(heard).toISOString();
    for (const age of document.querySelectorAll("[data-live] time:not([data-format])")) age.dataset.format = "full";
    rendered.clear(); // so that the ages, which would now go wrong, come back with the server
    showTimes(chosenZone());
  }
  banner.hidden = !problem;
}

function swap(page) {
  title = page.title;
  for (const fresh of page.querySelectorAll("[data-live]")) {
    const old = document.getElementById(fresh.id);
    if (!old || rendered.get(fresh.id) === fresh.outerHTML) continue;
    rendered.set(fresh.id, fresh.outerHTML);
    replace(old, fresh);
  }
  show();
}

// Replace a part, and keep what the reader did in it: the focus, what they typed, and what they opened.
function replace(old, fresh) {
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const twinOf = twins(old, fresh, `${FOCUSABLE}, details, output`);
  for (const [element, twin] of twinOf) {
    if ("toggled" in element.dataset) {
      twin.open = element.open;
      twin.dataset.toggled = "";
    } else if ("edited" in element.dataset || element.matches("output")) {
      twin.replaceWith(element);
      twinOf.set(element, element);
    }
  }
  old.replaceWith(fresh);
  if (!focused) return;
  if (!twinOf.has(focused)) fresh.tabIndex = -1;
  (twinOf.get(focused) ?? fresh).focus({ preventScroll: true });
}

// Pair each element with the one that does the same thing in the new part. So focus never moves to another fix's button.
function twins(old, fresh, selector) {
  const keyOf = (element) =>
    [element.tagName, element.id, element.name, element.getAttribute("href"), element.closest("form")?.dataset.post].join(" ");
  const waiting = new Map();
  for (const element of fresh.querySelectorAll(selector)) waiting.set(keyOf(element), [...(waiting.get(keyOf(element)) ?? []), element]);
  const pairs = [...old.querySelectorAll(selector)].map((element) => [element, waiting.get(keyOf(element))?.shift()]);
  return new Map(pairs.filter(([, twin]) => twin));
}
document.addEventListener("input", (event) => (event.target.dataset.edited = ""));
document.addEventListener("reset", (event) => [...event.target.elements].forEach((field) => delete field.dataset.edited));
document.addEventListener("click", (event) => event.target.closest("summary")?.parentElement.setAttribute("data-toggled", ""));

// The server writes times in UTC. Each one that has a `data-format` is rewritten here in the reader's zone.
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const FORMATS = {
  clock: (at) => `${at.hour}:${at.minute}:${at.second}`,
  minute: (at) => `${at.hour}:${at.minute}`,
  day: (at) => `${Number(at.day)} ${MONTHS[at.month - 1]}`,
  date: (at) => `${FORMATS.day(at)} ${at.year}`,
  full: (at) => `${FORMATS.date(at)}, ${FORMATS.clock(at)}`,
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
  for (const element of document.querySelectorAll("[data-unless-zone]")) element.hidden = element.dataset.unlessZone === timeZone;
  // The footer speaks for times of every season, so it names the place and not an offset.
  document.getElementById("zone-name").textContent = timeZone.replaceAll("_", " ");
  root.dataset.timeZone = timeZone;
}

function chosenZone() {
  return document.cookie.split("; ").includes("rootcall_zone=UTC") ? "UTC" : ownZone;
}

function show() {
  showTimes(chosenZone());
  const button = document.getElementById("zone");
  button.hidden = ownZone === "UTC";
  button.textContent = chosenZone() === "UTC" ? "Show my own zone" : "Show UTC";
  document.dispatchEvent(new Event("rootcall:shown"));
}
document.addEventListener("DOMContentLoaded", show); // by then every deferred script is listening
document.getElementById("zone").addEventListener("click", () => {
  document.cookie = `rootcall_zone=${chosenZone() === "UTC" ? "" : "UTC"}; path=/; max-age=31536000; samesite=lax`;
  show();
});

let toastTimer;
function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  element.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), 8000);
}

function tell(form, text, failed) {
  const output = document.getElementById(form.dataset.output);
  if (!output) return text && toast(text);
  output.textContent = text;
  output.classList.toggle("bad", failed);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  if (form.ariaBusy) return; // the buttons are not disabled, since that would take the keyboard's focus away
  const fields = [...new FormData(form, event.submitter)].filter(([, value]) => value !== "");
  form.ariaBusy = "true";
  try {
    const reply = await fetch(form.dataset.post, {
      method: form.dataset.method ?? "POST",
      headers: { "X-CSRF-Token": document.querySelector("meta[name=csrf]").content },
      body: JSON.stringify(Object.fromEntries(fields)),
    });
    const body = await reply.json();
    if (reply.ok && "open" in form.dataset) return location.assign(`/cases/${body.id}`);
    if (reply.ok) form.reset();
    tell(form, reply.ok ? (form.dataset.done ?? (form.dataset.output && body.result)) : body.detail, !reply.ok);
  } catch {
    tell(form, "The server did not answer. Look at the page again before you retry.", true);
  } finally {
    form.ariaBusy = null;
  }
  refresh();
});

// A browser allows few connections to one server, so a tab that nobody is looking at holds none.
let stream;
function listen() {
  stream?.close();
  const address = document.querySelector("[data-events]")?.dataset.events;
  stream = address && !document.hidden ? new EventSource(address) : undefined;
  [...EVENTS, "error"].forEach((name) => stream?.addEventListener(name, refresh));
}

function poll() {
  const isDue = document.querySelector("[data-poll], [data-lost]") || Date.now() - heard >= HEARTBEAT_MS;
  if (isDue && !document.hidden && !refreshing) refresh();
}

Object.assign(window, { refresh, complain: toast });
if (rendered.size) {
  listen();
  setInterval(poll, POLL_MS);
  document.addEventListener("visibilitychange", listen);
  document.addEventListener("visibilitychange", poll);
  addEventListener("offline", refresh);
}
