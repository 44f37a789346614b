// The queue's conveniences. It works without them.
"use strict";

{
  const KEY = "queue:refresh";
  const notice = document.getElementById("queue-notice");
  const fields = () => [...document.querySelectorAll("main :is(select, input:not([type=hidden]))[name]")];
  const isTick = (field) => field.type === "checkbox";
  const nameOf = (field) => (isTick(field) ? field.value : field.name);

  // A refresh link keeps ticks and typing. They are stored only for the moment that it takes.
  document.addEventListener("click", (event) => {
    if (!event.target.closest("[data-refresh]") || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const kept = fields().map((field) => [nameOf(field), isTick(field) ? field.checked : field.value]);
    sessionStorage.setItem(KEY, JSON.stringify(kept));
  });
  const kept = new Map(JSON.parse(sessionStorage.getItem(KEY) ?? "[]"));
  sessionStorage.removeItem(KEY);
  for (const field of fields().filter((field) => kept.has(nameOf(field)))) {
    field[isTick(field) ? "checked" : "value"] = kept.get(nameOf(field));
  }

  // A control that has not changed stays, so that an update takes neither its focus nor a click.
  const words = (node) => node.textContent.replace(/\s+/g, " ").trim();
  document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
    const { target, fragment } = detail;
    if (!target.matches("[id^=take-], #empty")) return;
    if (words(target) === words(fragment)) detail.shouldSwap = false;
    else if (target.contains(document.activeElement)) target.closest("tr")?.querySelector("[data-row-link]").focus();
  });

  document.addEventListener("htmx:afterRequest", ({ detail }) => {
    if (!detail.requestConfig.elt.matches("[data-take]") || detail.successful) return;
    const problems = {
      401: "You have not taken it, because you are signed out. Reload to sign in.",
      403: "You have not taken it. This page has expired, or your role has changed. Reload it.",
      404: "You have not taken it. You can no longer see this row.",
    };
    notice.textContent = problems[detail.xhr.status] ?? "Onceward did not answer. Check the row's owner, then try again.";
  });
  notice.addEventListener("click", () => notice.replaceChildren());
}
