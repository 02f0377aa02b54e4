// Takes files that are dropped anywhere on the page. With no script, the form's own input does the same.

const MOST_FILES = 100;
const form = document.getElementById("upload");
const input = form.querySelector("input[type=file]");
const output = form.querySelector("output");
const hasFiles = (event) => event.dataTransfer?.types.includes("Files");

function say(text, isBad = false) {
  output.textContent = text;
  output.classList.toggle("bad", isBad);
}

function problemWith(files) {
  const most = Number(form.dataset.mostBytes);
  const mebibytes = (bytes) => `${+(bytes / 2 ** 20).toFixed(1)} MiB`;
  const size = files.reduce((sum, file) => sum + file.size, 0);
  if (files.length > MOST_FILES) return `That is more than ${MOST_FILES} files. Pack them into one archive.`;
  if (size > most) return `That is ${mebibytes(size)}, and the limit is ${mebibytes(most)}. Pack it, or use the command line.`;
  return null;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  const problem = problemWith([...input.files]);
  if (problem) return say(problem, true);
  form.ariaBusy = "true";
  say(`Reading ${input.files.length === 1 ? input.files[0].name : `${input.files.length} files`}…`);
  try {
    const reply = await fetch(form.action, { method: "POST", body: new FormData(form) });
    if (reply.ok) {
      say("");
      location.assign(reply.url);
    } else say((await reply.json()).detail, true);
  } catch {
    say("The server did not answer. Look at the list before you retry.", true);
  } finally {
    form.ariaBusy = null;
  }
});

document.addEventListener("dragover", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  form.classList.add("dragging");
});
document.addEventListener("dragleave", (event) => event.relatedTarget || form.classList.remove("dragging"));
document.addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  form.classList.remove("dragging");
  if ([...event.dataTransfer.items].some((item) => item.webkitGetAsEntry()?.isDirectory)) {
    return say("Pack a folder into a .zip or a .tar.gz first.", true);
  }
  input.files = event.dataTransfer.files;
  form.requestSubmit();
});
form.querySelector("b").textContent = "Have only files? Drop them here.";
