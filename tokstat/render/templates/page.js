// The page reads whole without this script, which adds sorting, filters and the choice of a language.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const collator = new Intl.Collator("en", { numeric: true });
const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

// "<0.1%" lies between 0% and 0.1%; an unknown value is NaN.
function number(text) {
  return parseFloat(text.replace(/[,<>]/g, "")) / (text.startsWith("<") ? 2 : 1);
}

function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const isText = heading.classList.contains("text");
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    const key = isText ? cell.textContent : number(cell.textContent);
    // Unknown and unranked values come last in both directions.
    return { row, key, last: Number.isNaN(key) ? 2 : +cell.classList.contains("unranked") };
  });
  keyed.sort((a, b) => a.last - b.last || sign * (isText ? collator.compare(a.key, b.key) : a.key - b.key || 0));
  table.tBodies[0].replaceChildren(...keyed.map(({ row }) => row));
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  table.parentNode.scrollTop = 0;
}

for (const heading of all(".scroll thead th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  button.addEventListener("click", () => sortBy(heading));
  heading.append(button);
}

for (const input of all("input[type=search]")) {
  const rows = all("tbody tr", input.closest("section"));
  input.addEventListener("input", () => {
    const wanted = plain(input.value).split(",").map((part) => part.trim()).filter(Boolean);
    for (const row of rows) {
      const names = plain([row.dataset.code, ...all("th, .text", row).map((cell) => cell.textContent)].join("\n"));
      row.hidden = wanted.length > 0 && !wanted.some((part) => names.includes(part));
    }
    input.nextElementSibling.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
  });
}

const picker = document.querySelector("select");
function follow() {
  const target = document.querySelector(".language:target");
  if (!picker || !target) return;
  for (const section of all(".chosen")) section.classList.remove("chosen");
  target.classList.add("chosen");
  picker.value = target.id;
}
picker?.addEventListener("change", () => {
  location.replace(`#${picker.value}`);
  picker.focus({ preventScroll: true });
});
addEventListener("hashchange", follow);
addEventListener("load", follow);

for (const control of all("label[hidden]")) control.hidden = false;
