// Sends a review of the diagnosis. It names the review that the reader saw, so the server refuses to replace a later one.
// page.js may replace the card at any moment, so its parts are looked up each time.

const part = (id) => document.getElementById(id);
const fields = () => part("review-form").elements;
let sending = false;
let warned = false; // of a later review, which the card now shows
let takingBack = null; // the number of the correction that one more press takes back

function say(text) {
  part("review-problem").textContent = text;
}

// Have page.js keep the form open and whole, with the number of the review that it started from; or let go of it.
function hold(held) {
  for (const field of part("review-form").querySelectorAll("input, textarea")) field.toggleAttribute("data-edited", held);
  part("reviewing").toggleAttribute("data-toggled", held);
}

function reviewOf(right) {
  const { component, cause, note, no_incident: noIncident, replaces } = fields();
  const review = { right, note: note.value, replaces: Number(warned ? part("review").dataset.number : replaces.value) };
  if (right && takingBack) return { ...review, note: note.value === note.defaultValue ? "" : note.value };
  if (noIncident.checked) return { ...review, no_incident: true };
  return { ...review, component: component.value.trim() || null, cause: cause.value.trim() || null };
}

async function send(right) {
  if (sending) return;
  sending = true;
  hold(true);
  try {
    const reply = await fetch(part("review-form").action, {
      method: "POST",
      headers: { "X-CSRF-Token": document.querySelector("meta[name=csrf]").content },
      body: JSON.stringify(reviewOf(right)),
    });
    const body = await reply.json();
    if (reply.ok) saved(body);
    else say(`${body.detail[0].toUpperCase()}${body.detail.slice(1)}.${reply.status === 409 ? " Send yours again to replace that." : ""}`);
    warned = reply.status === 409 || (warned && !reply.ok);
  } catch {
    say("The server did not answer. What you wrote is still here.");
  }
  sending = false;
  takingBack = null;
  window.refresh();
}

function saved(feedback) {
  const form = fields();
  form.replaces.value = feedback.number;
  form.note.value = feedback.note;
  if (feedback.right) form.component.value = form.cause.value = "";
  if (feedback.right) form.no_incident.checked = false;
  say("");
  hold(false);
  part("reviewing").open = false;
  part("review").tabIndex = -1;
  part("review").focus({ preventScroll: true });
}

function repeatsDiagnosis() {
  const [form, diagnosed] = [fields(), part("review-form").dataset];
  const isAmong = (field, ...names) => ["", ...names].some((name) => name?.toLowerCase() === field.value.trim().toLowerCase());
  return isAmong(form.component, diagnosed.component) && isAmong(form.cause, diagnosed.cause, diagnosed.causeWords);
}

function openForm() {
  if (!part("reviewing")) return;
  part("reviewing").open = true;
  part("reviewing").dataset.toggled = "";
  fields().component.focus();
}

document.addEventListener("input", (event) => event.target.closest("#review-form") && hold(true));

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("#review-form input")) return;
  const { component, cause, no_incident: noIncident } = fields();
  const isEmpty = !(component.value.trim() || cause.value.trim() || noIncident.checked);
  if (isEmpty) event.preventDefault(); // a stray Enter must not call the diagnosis wrong either
  else if (!noIncident.checked && repeatsDiagnosis()) {
    event.preventDefault();
    say("That is what rootcall said. Choose one of the buttons.");
  }
});

document.addEventListener("submit", (event) => {
  if (!event.target.matches("#review-form")) return;
  event.preventDefault();
  send(false);
});

document.addEventListener("click", (event) => {
  if (event.target.closest("a[href='#review']")) setTimeout(openForm);
  if (!event.target.matches("#review-form [name=right]")) return;
  const [question, number] = [event.target.dataset.takesBack, part("review").dataset.number];
  if (question && event.detail > 1) return; // a double click is not two decisions
  if (!question || takingBack === number) return send(true);
  takingBack = number;
  say(question);
});

if (location.hash === "#review") openForm();
