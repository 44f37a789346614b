// What a person types stays in their tab until the server has taken it, or they sign out.
"use strict";

(() => {
  const person = document.body.dataset.person;
  const fieldsOf = (form) => [...form.querySelectorAll("textarea, input[type=text], input[type=radio]")];
  const keyOf = (form) => `draft:${person}:${form.getAttribute("action") ?? location.pathname}:${fieldsOf(form)[0].name}`;
  // Settings have values of their own, and a draft must not hide a colleague's change to one.
  const isKept = (form) => form?.method === "post" && fieldsOf(form).length && !/^\/(manage|accounts)\//.test(location.pathname);

  function forgetAll() {
    for (const key of Object.keys(sessionStorage)) if (key.startsWith("draft:")) sessionStorage.removeItem(key);
  }
  // Each tab has its own drafts, and learns of a sign-out in another through this mark.
  function forgetIfSignedOut() {
    const mark = localStorage.getItem("signed-out") ?? "";
    if ((sessionStorage.getItem("signed-out") ?? mark) !== mark) forgetAll();
    sessionStorage.setItem("signed-out", mark);
  }
  forgetIfSignedOut();
  addEventListener("storage", forgetIfSignedOut);

  // A form that was taken redirects. So does an expired sign-in, but to a page with no person.
  const sent = sessionStorage.getItem("sent");
  sessionStorage.removeItem("sent");
  const arrival = performance.getEntriesByType("navigation")[0];
  if (sent && person && arrival?.redirectCount && arrival.type === "navigate") sessionStorage.removeItem(sent);

  for (const form of [...document.forms].filter(isKept)) {
    const draft = JSON.parse(sessionStorage.getItem(keyOf(form)) ?? "{}");
    for (const field of fieldsOf(form).filter(({ name }) => draft[name])) {
      if (field.type !== "radio") field.value ||= draft[field.name];
      else if (!form.elements[field.name].value) field.checked = field.value === draft[field.name];
      field.closest("details")?.setAttribute("open", "");
    }
  }
  document.addEventListener("input", ({ target: { form } }) => {
    if (!isKept(form)) return;
    const filled = fieldsOf(form).filter((field) => field.type !== "radio" || field.checked);
    sessionStorage.setItem(keyOf(form), JSON.stringify(Object.fromEntries(filled.map((f) => [f.name, f.value]))));
  });
  document.addEventListener("submit", ({ target: form }) => {
    if (form.closest(".account")) {
      forgetAll();
      localStorage.setItem("signed-out", Date.now());
    } else if (isKept(form)) sessionStorage.setItem("sent", keyOf(form));
  });
})();
