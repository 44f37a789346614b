// A row's own page, in a panel beside the queue. Its links and forms are the page's, fetched here.
"use strict";

{
  const panel = one("#panel");
  const body = one("#panel-body");
  const isWide = matchMedia("(min-width: 64rem)");
  // Files, and a mail's HTML, are not pages.
  const belongs = (url) =>
    url.origin === location.origin && /^\/(intents\/[^/]+\/(?!files|message\/html)|approvals\/\d)/.test(url.pathname);
  const rowOf = (url) => all("[data-row]").find((tr) => url.pathname.includes(tr.dataset.row));
  let shown = null;
  let latest = 0;

  async function load(url, form, submitter) {
    const number = ++latest;
    const sending = form && { method: "POST", body: new FormData(form, submitter) };
    const answer = await fetch(url, sending).catch(() => null);
    const page = answer && new DOMParser().parseFromString(await answer.text(), "text/html");
    const main = page?.querySelector("main");
    if (!main) {
      one("#queue-notice").textContent = "Onceward did not answer. Nothing that you typed is lost, and trying again is safe.";
      return;
    }
    if (form && answer.redirected && page.body.dataset.person) drafts.forget(form);
    if (form) htmx.trigger("#queue-poll", "changed-in-panel");
    if (number !== latest) return;
    if (!belongs(new URL(answer.url))) return location.assign(answer.url);
    show(main, new URL(answer.url), Boolean(form));
  }

  function show(main, url, wasSent) {
    main.querySelector("#banners")?.remove();
    // A form with no address posts to its page, which is no longer the browser's.
    for (const form of main.querySelectorAll("form:not([action])")) form.setAttribute("action", url.pathname);
    shown = url;
    one("#queue-notice").replaceChildren();
    one("#panel-page").href = url;
    body.className = main.className;
    body.replaceChildren(...main.childNodes);
    panel.hidden = false;
    panel.scrollTop = 0;
    mark(rowOf(url));
    history.replaceState(null, "", `#${url.pathname}`);
    htmx.process(body);
    drafts.restore(body);
    showControls();
    const isSettled = wasSent && body.querySelector("#next.primary");
    (body.querySelector("[data-focus]") || isSettled || panel).focus({ preventScroll: Boolean(isSettled) });
  }

  function mark(row) {
    for (const tr of all("[data-row][aria-current]")) tr.removeAttribute("aria-current");
    row?.setAttribute("aria-current", "true");
    row?.scrollIntoView({ block: "nearest" });
  }

  function close() {
    latest++;
    panel.hidden = true;
    body.replaceChildren();
    history.replaceState(null, "", location.pathname + location.search);
    rowOf(shown)?.querySelector("[data-row-link]").focus();
    mark(null);
  }

  one("#panel-close").addEventListener("click", close);
  document.addEventListener("click", (event) => {
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const link = event.target.closest("a[href]");
    if (!link) {
      const row = event.target.closest(".work tbody tr");
      const isPlain = !event.target.closest("label, button, input") && getSelection().isCollapsed;
      if (row && isPlain) row.querySelector("[data-row-link]").click();
    } else if (isWide.matches && link.id !== "panel-page" && !link.target && belongs(new URL(link.href))) {
      event.preventDefault();
      load(link.href);
    }
  });
  // On the window, so that it runs after the page's own guard against a second click.
  addEventListener("submit", (event) => {
    const { target: form, submitter } = event;
    if (event.defaultPrevented || !body.contains(form) || form.method !== "post") return;
    event.preventDefault();
    load(submitter?.getAttribute("formaction") ?? form.getAttribute("action"), form, submitter);
  });

  const inTheList = { ...shortcuts };
  for (const [key, by] of [["j", 1], ["k", -1]]) {
    shortcuts[key] = () => {
      if (panel.hidden) return inTheList[key]();
      const rows = all("[data-row]");
      rows[rows.indexOf(rowOf(shown)) + by]?.querySelector("[data-row-link]").click();
    };
  }
  // From the list, these open the row's panel at their form.
  for (const [key, form] of [["a", "reassign/"], ["h", "decide/hold/"]]) {
    shortcuts[key] = () => {
      const link = focusedRow()?.querySelector("[data-row-link]");
      if (!link) return inTheList[key]();
      isWide.matches ? load(link.href + form) : location.assign(link.href + form);
    };
  }
  shortcuts.Escape = () => {
    const back = body.querySelector("[data-back]:not([data-queue])");
    if (!panel.hidden) back && belongs(new URL(back.href)) ? back.click() : close();
  };

  const reopened = new URL(location.hash.slice(1), location.origin);
  if (isWide.matches && belongs(reopened)) load(reopened);
}
