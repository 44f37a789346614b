// Conveniences only: every page works without this file, and no key sends or decides anything.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);

// A person's time zone is their browser's until they choose one.
document.cookie = `zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; samesite=lax`;

// Live updates
let paused = false;
let lastUpdate = new Date();
let leftAt = 0;
const isPoll = (event) => event.target.matches("[data-live]");
const asksForReload = (event) => event.detail.xhr.getResponseHeader("HX-Refresh") === "true";

document.addEventListener("htmx:beforeRequest", (event) => {
  if (isPoll(event) && (paused || document.hidden)) event.preventDefault();
});
document.addEventListener("htmx:afterRequest", (event) => {
  if (!isPoll(event)) return;
  let problem = "";
  if (event.detail.successful || asksForReload(event)) lastUpdate = new Date();
  else if (event.detail.xhr.status === 401) problem = "You are signed out. Reload to sign in.";
  else problem = `No connection since ${lastUpdate.toLocaleTimeString("en-GB")}. This page may be out of date.`;
  if (one("#connection").textContent !== problem) one("#connection").textContent = problem;
});
// A reload would cancel a click whose page is still on its way. If none comes, a later poll reloads.
addEventListener("beforeunload", () => (leftAt = Date.now()));
document.addEventListener("htmx:beforeOnLoad", (event) => {
  if (asksForReload(event) && Date.now() - leftAt < 10_000) event.preventDefault();
});
// An update never replaces a form that someone is using.
document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
  const fields = [...detail.target.querySelectorAll("textarea, input[type=text], input[type=file]")];
  const hasFocus = detail.target.matches("[data-keeps-focus]") && detail.target.querySelector(":focus-visible");
  // Its folded parts are a person's choice too.
  if (detail.target.matches("[data-keeps-focus]") && detail.target.querySelector("details[open]")) detail.shouldSwap = false;
  if (hasFocus || fields.some((field) => field.value || field === document.activeElement)) detail.shouldSwap = false;
});
one("[data-pause]")?.addEventListener("click", (event) => {
  paused = !paused;
  event.target.textContent = paused ? "Resume updates" : "Pause updates";
});

// The server acts once anyway. But a second click would replace a page that shows a new token.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (Date.now() - (form.dataset.sentAt ?? 0) < 1000) event.preventDefault();
  else form.dataset.sentAt = Date.now();
});

// A large file takes a while, and this page stays until the next one is ready.
one("[data-progress]")?.addEventListener("submit", ({ target: form }) => {
  const timer = setInterval(async () => {
    const answer = await fetch(form.dataset.progress).catch(() => null);
    if (answer?.ok) form.querySelector("output").textContent = `${await answer.text()}…`;
  }, 1500);
  addEventListener("pagehide", () => clearInterval(timer));
});

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source);
  // Browsers offer the clipboard only over TLS or on localhost. The text is selected regardless.
  await navigator.clipboard?.writeText(source.textContent.trim());
  if (navigator.clipboard) button.firstChild.textContent = "Copied";
});

// Said before the upload, so that the rest of the form stays as it is.
document.addEventListener("change", ({ target }) => {
  const most = target.dataset.maxBytes;
  if (!most) return;
  target.setCustomValidity(target.files[0]?.size > most ? `This file is larger than ${most >> 20} MiB.` : "");
  target.reportValidity();
});

one("[data-select-all]")?.addEventListener("change", (event) => {
  for (const box of all("[data-row] input[type=checkbox]")) box.checked = event.target.checked;
});
for (const form of all("[data-applies-at-once]")) {
  form.querySelector("button").hidden = true;
  // A date changes with each digit of its year, so a typed one waits for Enter or for the focus to leave.
  const isTyping = (field) => field.type === "date" && field.dataset.typed !== undefined;
  form.addEventListener("keydown", ({ target, key }) => (key === "Enter" ? form.requestSubmit() : (target.dataset.typed = "")));
  form.addEventListener("change", ({ target }) => isTyping(target) || form.requestSubmit());
  form.addEventListener("focusout", ({ target }) => isTyping(target) && target.value !== target.defaultValue && form.requestSubmit());
}
one("[data-print]")?.addEventListener("click", () => print());

// Coming back to the queue returns to the same view and the same row.
if (location.pathname === "/") {
  sessionStorage.setItem("queue", location.search);
  const row = sessionStorage.getItem("row");
  sessionStorage.removeItem("row");
  all("[data-row]").find((tr) => tr.dataset.row === row)?.querySelector("[data-row-link]").focus();
} else if (one("[data-queue]")) {
  one("[data-queue]").search = sessionStorage.getItem("queue") ?? "";
  sessionStorage.setItem("row", location.pathname.split("/")[2]);
}
// An error summary comes before the reason, and is brought into view.
const first = one("[data-focus]") ?? (location.hash === "#next" ? one("#next") : null);
first?.focus({ preventScroll: first.matches("textarea") });

// Keyboard
function step(by) {
  const links = all("[data-row-link]");
  const here = links.findIndex((link) => (link.closest("tr") ?? link).contains(document.activeElement));
  links[Math.min(Math.max(here + by, 0), links.length - 1)]?.focus();
}

const focusedRow = () => document.activeElement.closest("[data-row]");
const hasTyped = () => all("main form[method=post] textarea").some((field) => field.value);
const shortcuts = {
  "/": () => (one('[data-key="/"]') ? one('[data-key="/"]').select() : location.assign("/#search")),
  "?": () => one("#shortcuts").showModal(),
  j: () => step(1),
  k: () => step(-1),
  x: () => focusedRow()?.querySelector("input[type=checkbox]")?.click(),
  t: () => (focusedRow() ?? document).querySelector(focusedRow() ? "[data-take]" : '[data-key="t"]')?.click(),
  a: () => one('[data-key="a"]')?.click(),
  h: () => one('[data-key="h"]')?.click(),
  d: () => (one("#decide [data-options] a") ?? one('[data-key="d"]'))?.focus(),
  e: () => {
    const field = one("#settle_reason") ?? one("#id_source");
    field?.closest("details")?.setAttribute("open", "");
    field?.focus();
  },
  c: () => one("#comment_text")?.focus(),
  n: () => one('[data-key="n"]')?.click(),
  Escape: () => hasTyped() || one("[data-back]")?.click(),
};

const toggle = one("#shortcuts-on");
if (toggle) {
  toggle.checked = localStorage.getItem("shortcuts") !== "off";
  toggle.addEventListener("change", () => localStorage.setItem("shortcuts", toggle.checked ? "on" : "off"));
  one("[data-open-shortcuts]").addEventListener("click", shortcuts["?"]);
  if (location.hash === "#search") shortcuts["/"]();
  document.addEventListener("keydown", (event) => {
    if (!toggle.checked || event.ctrlKey || event.metaKey || event.altKey || one("dialog[open]")) return;
    if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
      if (event.key === "Escape") event.target.blur();
    } else if (Object.hasOwn(shortcuts, event.key)) {
      event.preventDefault();
      shortcuts[event.key]();
    }
  });
}

function showControls() {
  for (const control of all("[data-pause], [data-copy], [data-open-shortcuts], [data-open-palette], [data-select-all], [data-print]")) {
    control.hidden = false;
  }
}
showControls();
document.addEventListener("htmx:afterSettle", showControls);

// A browser cannot point at a field that is folded away, and would refuse the form in silence.
document.addEventListener("invalid", (event) => event.target.closest("details")?.setAttribute("open", ""), true);
