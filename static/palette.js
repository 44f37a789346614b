// Ctrl-K. An action here opens its form or puts the focus on its button, and decides nothing.
"use strict";

if (one("#palette")) {
  const dialog = one("#palette");
  const [input, results] = dialog.children;
  const links = () => [...results.querySelectorAll("a")];
  const element = (name, properties) => Object.assign(document.createElement(name), properties);
  let search = Promise.resolve();
  let latest = 0;

  function actions() {
    const controls = all("main :is(a.button, .actions button, .heading button)");
    const wanted = input.value.trim().toLowerCase();
    return controls
      .filter((control) => control.checkVisibility() && control.textContent.toLowerCase().includes(wanted))
      .slice(0, 6)
      .map((control) => {
        const link = element("a", { href: "#", textContent: control.textContent.trim() });
        link.addEventListener("click", (event) => {
          event.preventDefault();
          dialog.close();
          control.matches("a, [data-key=t]") ? control.click() : control.focus();
        });
        return link;
      });
  }

  async function show() {
    const number = ++latest;
    await new Promise((resume) => setTimeout(resume, input.value ? 120 : 0));
    if (number !== latest) return;
    const address = `${dialog.dataset.url}?q=${encodeURIComponent(input.value)}`;
    const answer = await fetch(address, { headers: { "HX-Request": "true" } }).catch(() => null);
    const found = answer?.ok ? await answer.text() : null;
    if (number !== latest) return;
    results.innerHTML = found ?? "";
    const here = actions();
    if (here.length) results.prepend(element("h3", { textContent: "On this page" }), ...here);
    const nothing = found === null ? "Onceward did not answer, or you are signed out." : "Nothing matches.";
    if (links().length) links()[0].dataset.first = "";
    else results.append(element("p", { className: "quiet", textContent: nothing }));
  }

  function open() {
    input.value = "";
    results.replaceChildren();
    dialog.showModal();
    search = show();
  }

  one("[data-open-palette]").addEventListener("click", open);
  input.addEventListener("input", () => (search = show()));
  document.addEventListener("keydown", (event) => {
    if (event.key.toLowerCase() !== "k" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    dialog.open ? dialog.close() : open();
  });
  dialog.addEventListener("click", ({ target }) => (target === dialog || target.closest("a")) && dialog.close());
  dialog.addEventListener("keydown", async (event) => {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by) {
      event.preventDefault();
      (links()[Math.min(links().indexOf(event.target) + by, links().length - 1)] ?? input).focus();
    } else if (event.key === "Escape") {
      dialog.close();
    } else if (event.key === "Enter" && event.target === input) {
      event.preventDefault();
      await search;
      links()[0]?.click();
    } else if (event.key.length === 1 && !event.ctrlKey && !event.metaKey) input.focus();
  });
}
