// Filters the list in place, so that the keyboard's focus stays on the control. The address holds every filter: the
// controls and the list both follow it, and so Back restores both.

const form = document.getElementById("filters");
const controls = [...form.querySelectorAll("select, input:not([type=hidden])")];

function showAddress() {
  const asked = new URLSearchParams(location.search);
  for (const control of controls) {
    control.value = asked.get(control.name) ?? "";
    if (control.selectedIndex < 0) control.value = "";
  }
}

function apply() {
  const before = new URLSearchParams(location.search);
  const asked = new URLSearchParams(before);
  asked.delete("cursor");
  for (const { name, value } of controls) value.trim() ? asked.set(name, value.trim()) : asked.delete(name);
  // Dates mean the reader's own days. Those of someone else's link keep that link's zone until one is changed.
  if (["from", "to"].some((name) => asked.get(name) !== before.get(name))) asked.set("zone", document.documentElement.dataset.timeZone);
  if (!asked.has("from") && !asked.has("to")) asked.delete("zone");
  if (String(asked) !== String(before)) history.pushState(null, "", asked.size ? `/?${asked}` : "/");
  window.refresh();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  apply();
});
// A date is not valid while its year is being typed, and words are sent with Enter unless they were all deleted.
form.addEventListener("input", ({ target }) => (target.type === "search" ? !target.value : target.validity.valid) && apply());
addEventListener("pageshow", showAddress);
addEventListener("popstate", () => {
  showAddress();
  window.refresh();
});
