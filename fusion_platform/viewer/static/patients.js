// Filters as one types, by fetching the page that the form would load. Without this script the form still works.
"use strict";

const form = document.getElementById("filters");
let pending;

async function filter() {
  pending?.abort();
  pending = new AbortController();
  const address = "?" + new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  try {
    const response = await fetch(address, { signal: pending.signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!response.ok) throw new Error(response.statusText);
    document.getElementById("results").replaceWith(page.getElementById("results"));
    history.replaceState(null, "", address);
  } catch (error) {
    // Rows that do not match the form must not stay. Loading the page shows what went wrong.
    if (error.name !== "AbortError") location.assign(address);
  }
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  filter();
});
