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

/**
 * Puts the fresh region in the old one's place, with the same rows open and the same element in focus.
 * @param {HTMLElement} old
 * @param {HTMLElement} fresh
 * @returns {void}
 */
function replace(old, fresh) {
  /** @type {(node: Element) => string} */
  const identity = (node) => node.closest("[data-key]")?.getAttribute("data-key") ?? node.getAttribute("href") ?? node.outerHTML;
  const open = new Set(all("details[open]", old).map(identity));
  const focused = document.activeElement && old.contains(document.activeElement) && identity(document.activeElement);
  sent.set(fresh.id, fresh.outerHTML);
  for (const row of all("details", fresh)) row.toggleAttribute("open", open.has(identity(row)));
  old.replaceWith(fresh);
  all("a, summary, button", fresh).find((node) => identity(node) === focused)?.focus({ preventScroll: true });
}

/** @returns {Promise<void>} */
async function refresh() {
  const mine = ++turn;
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (mine !== turn) return;
    // The session has ended.
    if (reply.redirected) return location.assign(reply.url);
    all("#offline")[0].hidden = reply.status < 500;
    if (reply.ok) {
      document.title = page.title;
      document.body.toggleAttribute("data-busy", page.body.hasAttribute("data-busy"));
    }
    for (const old of all("[data-live]")) {
      const fresh = page.getElementById(old.id);
      const selection = getSelection();
      const inUse = old.querySelector(".confirm[open]") || (selection?.isCollapsed === false && old.contains(selection.anchorNode));
      if (fresh && !inUse && fresh.outerHTML !== sent.get(old.id)) replace(old, fresh);
    }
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

let unsaved = false;

document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element && target.closest("form");
  if (!form) return;
  unsaved ||= form.matches("[data-guard]");
  if (target.matches("[name^='schedule.'], [name='sap.time_zone']")) void previewSchedule(form);
  if (form.matches("[data-filter]")) {
    history.replaceState(null, "", `?${query(form)}`);
    refreshIn(150);
  }
});

document.addEventListener("submit", () => (unsaved = false));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
document.addEventListener("visibilitychange", () => refreshIn(0));

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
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
  for (const region of all("[data-live]")) sent.set(region.id, region.outerHTML);
  for (const editor of document.querySelectorAll("textarea")) setUpEditor(editor);
  refreshIn();
});

root.classList.add("js");
applyTheme();
