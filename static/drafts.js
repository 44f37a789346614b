// What a person types stays in their tab until the server has taken it, or they sign out.
"use strict";

const drafts = (() => {
  const person = document.body.dataset.person;
  const fieldsOf = (form) => [...form.querySelectorAll("textarea, input[type=text], input[type=radio]")];
  const keyOf = (form) => `draft:${person}:${form.getAttribute("action") ?? location.pathname}:${fieldsOf(form)[0].name}`;
  // Settings have values of their own, and a draft must not hide a colleague's change to one.
  const isKept = (form) =>
    form?.getAttribute("method") === "post" && fieldsOf(form).length && !/^\/(manage|accounts)\//.test(location.pathname);
  const read = (key) => JSON.parse(sessionStorage.getItem(key) ?? "{}");
  const forget = (form) => isKept(form) && sessionStorage.removeItem(keyOf(form));

  function forgetAll() {
    for (const key of Object.keys(sessionStorage)) if (key.startsWith("draft:")) sessionStorage.removeItem(key);
  }
  // Each tab has its own drafts, and learns of a sign-out in another through this mark.
  function forgetIfSignedOut() {
    const mark = localStorage.getItem("signed-out") ?? "";
    if ((sessionStorage.getItem("signed-out") ?? mark) !== mark) forgetAll();
    sessionStorage.setItem("signed-out", mark);
  }

  function keep(form) {
    const filled = fieldsOf(form).filter((field) => field.type !== "radio" || field.checked);
    sessionStorage.setItem(keyOf(form), JSON.stringify(Object.fromEntries(filled.map((f) => [f.name, f.value]))));
  }

  function restore(root) {
    const forms = [...root.querySelectorAll("form")].filter(isKept);
    for (const form of forms) {
      const draft = read(keyOf(form));
      for (const field of fieldsOf(form).filter(({ name }) => draft[name])) {
        if (field.type !== "radio") field.value ||= draft[field.name];
        else if (!form.elements[field.name].value) field.checked = field.value === draft[field.name];
        field.closest("details")?.setAttribute("open", "");
      }
    }
    const comment = forms.find((form) => form.matches(".comment"));
    if (comment) offerAsComment(comment, forms.map(keyOf));
  }

  // A colleague has settled the row, and the form that held these words has gone.
  function offerAsComment(form, present) {
    const row = `draft:${person}:${form.getAttribute("action").replace("comment/", "")}`;
    const isOrphan = (key) => key.startsWith(row) && /^(settle\/|answer\/)?:/.test(key.slice(row.length)) && !present.includes(key);
    for (const key of Object.keys(sessionStorage).filter(isOrphan)) {
      const { reason, source, note } = read(key);
      const words = [reason, source, note].filter(Boolean);
      sessionStorage.removeItem(key);
      if (!words.length) continue;
      form.elements.text.value = [form.elements.text.value, ...words].filter(Boolean).join("\n");
      form.querySelector("[data-offered]").hidden = false;
      form.elements.text.dataset.focus = "";
      form.scrollIntoView({ block: "center" });
      keep(form);
    }
  }

  forgetIfSignedOut();
  addEventListener("storage", forgetIfSignedOut);

  // A form that was taken redirects. So does an expired sign-in, but to a page with no person.
  const sent = sessionStorage.getItem("sent");
  sessionStorage.removeItem("sent");
  const arrival = performance.getEntriesByType("navigation")[0];
  if (sent && person && arrival?.redirectCount && arrival.type === "navigate") sessionStorage.removeItem(sent);

  restore(document);
  document.addEventListener("input", ({ target: { form } }) => isKept(form) && keep(form));
  document.addEventListener("submit", ({ target: form }) => {
    if (form.closest(".account")) {
      forgetAll();
      localStorage.setItem("signed-out", Date.now());
    } else if (isKept(form) && !form.closest("#panel")) sessionStorage.setItem("sent", keyOf(form));
  });
  return { restore, forget };
})();
