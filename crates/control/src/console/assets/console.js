// @ts-check
// Comforts on top of pages that work without them. Loaded in the head, so that the theme is set before paint.
"use strict";

const root = document.documentElement;
const BUSY_MS = 2000;
const IDLE_MS = 15000;

/**
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {HTMLElement[]}
 */
function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((node) => node instanceof HTMLElement);
}

/**
 * @param {string} [choice] Given, it is remembered.
 * @returns {void}
 */
function applyTheme(choice) {
  try {
    if (choice) localStorage.setItem("theme", choice);
    choice ??= localStorage.getItem("theme") ?? undefined;
  } catch {
    // Storage is blocked, so the choice holds for this page only.
  }
  if (choice) root.dataset.theme = choice;
}

/**
 * @param {HTMLFormElement} form
 * @returns {string} Its filled fields, as a query.
 */
function query(form) {
  const pairs = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
  return new URLSearchParams(pairs.filter(([, value]) => value)).toString();
}

/** What the server last sent for each live region, before anybody opened a row in it. @type {Map<string, string>} */
const sent = new Map();
let turn = 0;
let timer = 0;
/** The filters that the live regions show. */
let shownFor = location.search;
/** Whether a guarded form holds text that the server has not stored. */
let unsaved = false;

/**
 * @param {HTMLElement} region
 * @returns {string} Its markup, without the random value that each rendering of a form has.
 */
function content(region) {
  return region.outerHTML.replaceAll(/name="once" value="\w*"/g, "");
}

/**
 * Puts the fresh region in the old one's place, with the same rows open, the same text typed and the same element in focus.
 * @param {HTMLElement} old
 * @param {HTMLElement} fresh
 * @returns {void}
 */
function replace(old, fresh) {
  /** @type {(node: Element) => string} */
  const identity = (node) => node.closest("[data-key]")?.getAttribute("data-key") ?? node.getAttribute("href") ?? node.outerHTML;
  const open = new Set(all("details[open]", old).map(identity));
  const focused = document.activeElement && old.contains(document.activeElement) && identity(document.activeElement);
  sent.set(fresh.id, content(fresh));
  for (const typed of old.querySelectorAll("input")) {
    const twin = [...fresh.querySelectorAll("input")].find((input) => input.id && input.id === typed.id);
    if (twin && typed.value !== typed.defaultValue) twin.value = typed.value;
  }
  for (const row of all("details", fresh)) row.toggleAttribute("open", open.has(identity(row)));
  old.replaceWith(fresh);
  all("a, summary, button", fresh).find((node) => identity(node) === focused)?.focus({ preventScroll: true });
}

/**
 * @param {Document} page
 * @returns {string} What the server says became of a request.
 */
function outcome(page) {
  return page.querySelector("[data-outcome]")?.textContent ?? "";
}

/**
 * @param {string} text
 * @param {"good" | "warning" | "error"} tone
 * @param {"refresh" | "form"} about
 * @returns {void}
 */
function say(text, tone, about) {
  const [notice] = all("#said");
  Object.assign(notice, { textContent: text, className: `notice ${tone}`, hidden: false });
  notice.dataset.about = about;
}

/**
 * Sends a form of the heading, such as Pause, without leaving the text that is typed into the page below.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @returns {Promise<void>}
 */
async function sendAside(form, button) {
  const body = new URLSearchParams([...new FormData(form, button)].map(([name, value]) => [name, String(value)]));
  try {
    const reply = await fetch(form.action, { method: "POST", body, signal: AbortSignal.timeout(20000) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    say(outcome(page) || `That was not done: the server answered ${reply.status}.`, reply.ok ? "good" : "error", "form");
    if (reply.ok) form.closest("details")?.removeAttribute("open");
  } catch {
    say("The server did not answer, so that may not have been done. Try again.", "error", "form");
  }
  await refresh();
}

/** @returns {Promise<void>} */
async function refresh() {
  const mine = ++turn;
  try {
    const filters = location.search;
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (mine !== turn) return;
    const isSignedOut = reply.redirected && new URL(reply.url).pathname === "/sign-in";
    const hasText = unsaved || [...document.querySelectorAll("input")].some((input) => input.form?.method === "post" && input.value !== input.defaultValue);
    if (reply.redirected && !hasText) return location.assign(reply.url);
    all("#ended")[0].hidden = !isSignedOut;
    all("#offline")[0].hidden = reply.status < 500;
    if (reply.ok) {
      document.title = page.title;
      document.body.toggleAttribute("data-busy", page.body.hasAttribute("data-busy"));
    }
    let isWaiting = false;
    for (const old of all("[data-live]")) {
      const fresh = page.getElementById(old.id);
      const selection = getSelection();
      const inUse = old.querySelector(".confirm[open]") || (selection?.isCollapsed === false && old.contains(selection.anchorNode));
      if (!fresh || content(fresh) === sent.get(old.id)) continue;
      // Whoever changes a filter wants to see the result, whatever is selected.
      if (inUse && filters === shownFor) isWaiting = true;
      else replace(old, fresh);
    }
    shownFor = filters;
    all("#waiting")[0].hidden = !isWaiting;
    // A filter that the server refuses leaves the old rows, and a draft may have been deleted.
    if (reply.status >= 400 && reply.status < 500) say(`This page is out of date. ${outcome(page)}`, "warning", "refresh");
    else if (reply.ok && all("#said")[0].dataset.about === "refresh") all("#said")[0].hidden = true;
  } catch {
    all("#offline")[0].hidden = false;
  }
  refreshIn();
}

/**
 * @param {number} delay
 * @returns {void}
 */
function refreshIn(delay = document.body.hasAttribute("data-busy") ? BUSY_MS : IDLE_MS) {
  clearTimeout(timer);
  if (sent.size > 0 && !document.hidden) timer = setTimeout(refresh, delay);
}

/**
 * @param {HTMLFormElement} form
 * @returns {Promise<void>}
 */
async function previewSchedule(form) {
  /** @type {() => string} */
  const schedule = () => query(form).split("&").filter((pair) => /^(schedule\.|sap\.time_zone)/.test(pair)).join("&");
  const asked = schedule();
  const reply = await fetch(`/schedule-preview?${asked}`, { redirect: "error" }).catch(() => null);
  const markup = reply?.ok ? await reply.text() : "";
  if (asked === schedule()) all("#next-times")[0].innerHTML = markup;
}

/**
 * Keeps the numbers beside the text, and puts the caret on the fault.
 * @param {HTMLTextAreaElement} editor
 * @returns {void}
 */
function setUpEditor(editor) {
  const [gutter] = all(".gutter");
  editor.addEventListener("input", () => {
    editor.rows = Math.max(editor.rows, editor.value.split("\n").length + 2);
    while (gutter.childElementCount < editor.rows) gutter.append(document.createElement("div"));
    gutter.querySelector("#fault")?.removeAttribute("id");
    editor.scrollTop = 0;
  });
  if (!editor.dataset.line) return;
  const before = editor.value.split("\n").slice(0, Number(editor.dataset.line) - 1);
  const caret = before.reduce((sum, line) => sum + line.length + 1, Number(editor.dataset.column) - 1);
  editor.setSelectionRange(caret, caret);
  // After the browser's own jump to the line, which takes the focus away.
  addEventListener("load", () => setTimeout(() => editor.focus({ preventScroll: true })));
}

/**
 * @param {HTMLElement} button
 * @returns {Promise<void>}
 */
async function copy(button) {
  const text = button.previousElementSibling;
  if (!text) return;
  try {
    await navigator.clipboard.writeText(text.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    // There is no clipboard without TLS.
    getSelection()?.selectAllChildren(text);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

/**
 * @param {HTMLInputElement} chooser
 * @returns {void}
 */
function fillFromFile(chooser) {
  const [file] = chooser.files ?? [];
  const area = document.getElementById(chooser.dataset.fills ?? "");
  if (!file || !(area instanceof HTMLTextAreaElement)) return;
  // Unlike `file.text()`, a reader heeds the byte order mark of a file that was saved as UTF-16.
  const reader = new FileReader();
  reader.addEventListener("load", () => (area.value = String(reader.result)));
  reader.readAsText(file);
}

/**
 * A version's number means nothing for another variant.
 * @param {HTMLFormElement} form
 * @returns {void}
 */
function dropPin(form) {
  const [pin, isNew] = ["variant_version", "pin_is_new"].map((name) => form.elements.namedItem(name));
  if (!(pin instanceof HTMLInputElement && isNew instanceof HTMLInputElement)) return;
  if (pin.value) all("[id='variant_version-note'] > *")[0].textContent = `Version ${pin.value} was the other variant's. Left empty, it follows the live version.`;
  pin.value = "";
  isNew.value = "1";
}

document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element && target.closest("form");
  if (!form) return;
  unsaved ||= form.matches("[data-guard]");
  if (target.matches("[name^='schedule.'], [name='sap.time_zone']")) void previewSchedule(form);
  if (target.matches("[name=variant]")) dropPin(form);
  if (target instanceof HTMLInputElement && target.dataset.fills) fillFromFile(target);
  if (form.matches("[data-filter]")) {
    history.replaceState(null, "", `?${query(form)}`);
    refreshIn(150);
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  if (form.matches("[data-guard]")) unsaved = false;
  else if (unsaved && form.closest("#heading")) {
    event.preventDefault();
    void sendAside(form, event.submitter);
  }
});
document.addEventListener("selectionchange", () => {
  if (getSelection()?.isCollapsed && all("#waiting:not([hidden])").length > 0) refreshIn(0);
});
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
document.addEventListener("visibilitychange", () => refreshIn(0));

document.addEventListener("click", (event) => {
  const { target } = event;
  if (!(target instanceof HTMLElement)) return;
  // The second half of a double click may land on the page that the first has brought.
  if (event.detail > 1 && target.closest("form[method=post] button:not([type=button])")) event.preventDefault();
  for (const question of all(".confirm[open]")) question.toggleAttribute("open", question.contains(target));
  if (target.matches("[data-copy]")) void copy(target);
  if (target.closest("#theme")) {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    applyTheme(isDark ? "light" : "dark");
  }
  const row = !target.closest("a, summary, th") && getSelection()?.isCollapsed && target.closest(".runs tr");
  if (row) row.querySelector("details")?.toggleAttribute("open");
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Escape") for (const summary of all(".confirm[open] summary")) summary.click();
  if (!(target instanceof HTMLElement) || target.matches("input, select, textarea")) return;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const steps = all("[data-step]");
  const at = steps.indexOf(target);
  const next = { "/": all("[type=search]")[0], j: steps[at + 1], k: steps[at - 1] }[key];
  if (!next) return;
  event.preventDefault();
  next.focus();
});

document.addEventListener("DOMContentLoaded", () => {
  // A reload must neither repeat a notice nor issue a second token.
  if (all("#done, #issued").length > 0) history.replaceState(null, "", location.pathname);
  shownFor = location.search;
  // A form that has come back from the server holds text that is not stored yet.
  unsaved = all("[data-posted] [data-guard], [data-unsaved]").length > 0;
  for (const region of all("[data-live]")) sent.set(region.id, content(region));
  for (const editor of document.querySelectorAll("textarea")) if (editor.closest(".editor")) setUpEditor(editor);
  refreshIn();
});

root.classList.add("js");
applyTheme();
