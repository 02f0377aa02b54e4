// Shows a chart's value under the pointer, or at the point that the arrow keys have moved to.
"use strict";

function showPoint(chart, index) {
  const readings = chart.dataset.readings.split("|");
  const at = Math.min(Math.max(index(readings.length), 0), readings.length - 1);
  const share = at / Math.max(readings.length - 1, 1);
  const [start, end] = [Number(chart.dataset.start), Number(chart.dataset.end)];
  const when = new Date(1000 * (start + share * (end - start))).toLocaleString("en-GB", {
    day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", second: "2-digit",
  });
  const cursor = chart.querySelector(".cursor") ?? chart.appendChild(document.createElement("div"));
  const label = cursor.firstChild ?? cursor.appendChild(document.createElement("output"));
  const [frame, plot] = [chart.getBoundingClientRect(), chart.querySelector(".plot").getBoundingClientRect()];
  cursor.className = share > 0.5 ? "cursor leftwards" : "cursor";
  cursor.style.left = `${plot.left - frame.left + share * plot.width}px`;
  cursor.style.height = `${chart.querySelector(".series").height.baseVal.value}px`;
  label.textContent = `${readings[at] || "no value"} · ${when}`;
  chart.dataset.at = at;
}

function followPointer(event) {
  const chart = event.target.closest?.(".chart[data-readings]");
  for (const cursor of document.querySelectorAll(".chart .cursor")) if (cursor.parentNode !== chart) cursor.remove();
  if (!chart) return;
  const plot = chart.querySelector(".plot").getBoundingClientRect();
  showPoint(chart, (count) => Math.round(((event.clientX - plot.left) / plot.width) * (count - 1)));
}

document.addEventListener("pointermove", followPointer);
document.addEventListener("pointerdown", followPointer);
document.addEventListener("focusout", (event) => event.target.querySelector?.(":scope > .cursor")?.remove());
document.addEventListener("keydown", (event) => {
  const chart = event.target;
  const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
  if (!move || event.altKey || event.metaKey || !chart.matches(".chart[data-readings]")) return;
  event.preventDefault();
  showPoint(chart, (count) => Number(chart.dataset.at ?? count) + move * (event.shiftKey ? 10 : 1));
});
