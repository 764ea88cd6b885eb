// What happens to somebody in a hurry: double clicks, a colleague's edit, an ended session, selected text.
// Run by `cargo xtask interop console`.
const assert = require("node:assert/strict");
const { readFile } = require("node:fs/promises");
const { after, before, test } = require("node:test");
const { OBJECTS, call, complaints, inspect, launch, newTab, signIn } = require("./browser.cjs");

const { CONSOLE_TOKEN, COLLECTOR_TOKEN } = process.env;
const HANDLER = "data-handlers/nord";
let browser, page;

const button = (name) => page.getByRole("button", { name, exact: true }).first();
const label = (name) => page.getByLabel(name, { exact: true });
const sees = (text) => page.getByText(text).first().waitFor();
const record = () => call(CONSOLE_TOKEN, HANDLER);
const share = (count, amount) => ({ count, amount });

// One run a minute, and the last of them a moment ago.
const LAST = 12;
const began = Date.now() - LAST * 60_000;
function report(run, object, status, rest) {
  const at = (seconds) => new Date(began + run * 60_000 + seconds * 1000).toISOString();
  const times = { started_at: at(0), finished_at: at(4), watermark_from: at(-60), watermark_to: at(0) };
  const names = { data_handler_id: "nord", run_id: `run-${run}`, collector_version: "0.2.0", variant: "s4-fica", variant_version: 1 };
  return call(COLLECTOR_TOKEN, "data-handler-runs", { ...names, object, status, received: 10, stored: 10, ...times, ...rest });
}

// Both clicks reach the server, as they do when the first one's answer is slow.
function sendTwice(selector) {
  return page.locator(selector).evaluate(async (form) => {
    const send = () => fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
    return (await Promise.all([send(), send()])).map((reply) => reply.status);
  });
}

before(async () => {
  browser = await launch();
  page = await signIn(await newTab(browser), CONSOLE_TOKEN);
  page.on("dialog", (dialog) => dialog.accept());
});
after(() => browser?.close());

test("a closed row tells drops from losses, and the page says what may be dunned", async () => {
  const reasons = { disputed: share(12, "4310.55"), direct_debit: share(8120, "903114.20"), installment_plan: share(310, "88040.00") };
  const dunning = { dunnable: share(2214, "240113.05"), blocked: share(8431, "994454.75"), reasons };
  const line = (company_code, count, amount) => ({ company_code, currency: "EUR", sap_count: count, loader_count: count, sap_amount: amount, loader_amount: amount });
  const small = { ...line("2000", 1, "80.00"), dunning: { dunnable: share(1, "80.00"), blocked: share(0, "0.00"), reasons: {} } };
  const items = {
    received: 414, rejected_local: 401, held: 3, reconciliation: [{ ...line("1000", 10645, "1234567.80"), dunning }, small],
    reasons: [{ kind: "rule", code: "statistical", count: 400 }, { kind: "unmappable", code: "amount", count: 1, keys: ["4711-0-1"] }],
  };
  for (let run = 1; run < LAST - 1; run++) {
    for (const object of OBJECTS) await report(run, object, "delivered", object === "open_items" && items);
  }
  await page.goto("/handlers/nord");
  for (const text of ["400 dropped by rule", "1 not mappable", "3 held", "9 earlier runs", "903,114.20 EUR"]) await sees(text);
  await page.locator("summary", { hasText: "open_items" }).click();
  assert.match(await page.locator(".more:visible").innerText(), /4711-0-1.*Collector 0.2.0, with version 1 of s4-fica/s);
  await inspect(page, "dunning");
});

test("a filter works while text is selected, and an export goes by the filter at once", async () => {
  await report(LAST - 1, "debtors", "failed", { error: "https://sap.example.com/sap/opu/odata/sap/API_BUSINESS_PARTNER/A_BusinessPartner?$top=5000 answered 503. Ask whether SAP is up" });
  await page.goto("/handlers/nord/runs");
  await inspect(page, "runs-folded");
  await page.getByText("run-10", { exact: true }).selectText();
  await label("Object").selectOption("payments");
  await sees("Failed at debtors");
  await inspect(page, "runs-not-reached");

  await label("Status").selectOption("failed");
  const download = async (name) => {
    const [file] = await Promise.all([page.waitForEvent("download"), button(name).click()]);
    return readFile(await file.path());
  };
  const lines = String(await download("Export CSV")).trim().split("\r\n");
  assert.deepEqual(lines.map((line) => line.split(",")[3]), ["object", "payments"]);
  assert.equal(String((await download("Export to Excel")).subarray(0, 2)), "PK");
});

test("an update that waits for selected text says so", async () => {
  await report(LAST, "debtors", "running");
  await page.goto("/handlers/nord/runs");
  await page.getByText("run-10", { exact: true }).selectText();
  await report(LAST, "debtors", "failed", { error: "the Loader answered 502" });
  await page.locator("#waiting").waitFor();
  await page.evaluate(() => getSelection().removeAllRanges());
  await sees("the Loader answered 502");
});

test("a pause keeps what is typed below it, and a refused one is said", async () => {
  await page.goto("/handlers/nord/settings");
  await label("Holidays").fill("2026-12-25");
  await page.locator("summary", { hasText: "Pause" }).click();
  await label("Reason").fill("SAP upgrade");
  await label("Resume by itself at").fill("2020-01-01T06:00");
  await button("Pause now").click();
  await sees("The handler was not paused");
  await label("Resume by itself at").fill(`${new Date(Date.now() + 2 * 86_400_000).toISOString().slice(0, 10)}T06:00`);
  await inspect(page, "pause-form");
  await button("Pause now").click();
  await page.locator("#standing", { hasText: /SAP upgrade.*Dunning goes on/ }).waitFor();
  assert.equal(await label("Holidays").inputValue(), "2026-12-25");

  await page.goto("/?q=run_failed");
  assert.equal(await page.locator(".tile", { hasText: "Paused" }).locator("strong").textContent(), "1");
  await inspect(page, "overview-paused");
  await page.goto("/handlers/nord");
  assert.equal(await page.locator(".finding.error").count(), 1);
  assert.deepEqual(await page.locator(".cures button").allTextContents(), ["Check"]);
  await inspect(page, "paused");
  await button("Resume").click();
  await sees("active, last run failed");
});

test("a colleague's change is merged, and replaced only with consent", async () => {
  await page.goto("/handlers/nord/settings");
  await call(CONSOLE_TOKEN, HANDLER, { ...(await record()), company_codes: ["1000"], retention_days: 20 }, "PUT");
  await label("Retention in days").fill("40");
  await label("SAP address").fill("https://s4.example.com");
  await button("Save").dblclick();
  await sees("Somebody changed the same settings");
  await inspect(page, "conflict-and-move");
  await page.getByLabel("replace their").check();
  await page.getByLabel("The same system under a new address").check();
  await call(COLLECTOR_TOKEN, `${HANDLER}/heartbeat`, { version: "0.2.0", poll_seconds: 600, ready: true });
  assert.deepEqual(await sendTwice("form.settings"), [200, 200]);
  const { company_codes, retention_days, revision } = await record();
  assert.deepEqual([company_codes, retention_days, revision], [["1000"], 40, 3]);
  const { items } = await call(CONSOLE_TOKEN, `${HANDLER}/requests`);
  assert.deepEqual(items.map(({ kind, moved }) => [kind, moved]), [["confirm_move", "keep"]]);
});

test("a form outlives its session", async () => {
  await page.goto("/handlers/nord/settings");
  await label("Name").fill("Stadtwerke Nord");
  await page.context().clearCookies();
  await button("Save").click();
  await sees("Your session had ended");
  await inspect(page, "session-ended");
  await (await signIn(await page.context().newPage(), CONSOLE_TOKEN)).close();
  await button("Send it again").click();
  await sees("The settings are saved");
  assert.equal((await record()).name, "Stadtwerke Nord");
});

test("text that was only checked is still guarded against leaving", async () => {
  await page.goto("/new-variant");
  await label("Name").fill("nord");
  await button("Check").click();
  await sees("It is not saved yet");
  const [dialog] = await Promise.all([page.waitForEvent("dialog"), page.getByRole("link", { name: "Tokens" }).click()]);
  assert.equal(dialog.type(), "beforeunload");
  await button("Issue token").waitFor();
});

test("a double click issues one token, and that leaves an event", async () => {
  await label("Name").fill("Night shift");
  await label("Projects").fill("nord");
  assert.deepEqual(await sendTwice("form.filters"), [200, 200]);
  await page.reload();
  assert.equal(await page.locator("tr", { hasText: "Night shift" }).count(), 1);
  await inspect(page, "tokens");
  await page.goto("/audit");
  await sees("(Night shift)");
  await inspect(page, "audit");
});

test("a file from Notepad is imported, and the draft is deleted", async () => {
  await page.goto("/import-handler");
  const text = '\uFEFFid = "aue"\r\nname = "Stadtwerke Müllheim"\r\nsap.base_url = "https://sap.example.com"\r\n';
  await label("Choose a file").setInputFiles({ name: "handler.toml", mimeType: "text/plain", buffer: Buffer.from(text, "utf16le") });
  await page.waitForFunction(() => document.getElementById("file").value);
  await button("Import as a draft").click();
  await sees("Nothing was imported");
  await inspect(page, "import");
  await label("Project").fill("aue");
  await label("System").fill("prod");
  await button("Import as a draft").click();
  await page.getByRole("heading", { name: "Stadtwerke Müllheim" }).waitFor();
  await page.locator("summary", { hasText: "Delete" }).click();
  await button("Delete now").click();
  await sees("The draft is deleted");
});

test("a retired handler leaves the overview and keeps its history", async () => {
  await page.goto("/handlers/nord/settings");
  await page.getByRole("link", { name: "Retire…" }).click();
  await page.getByLabel("to confirm").fill("nord");
  await inspect(page, "retire");
  await button("Retire for good").click();
  await sees("This handler is retired");
  await inspect(page, "retired");
  assert.equal((await call(CONSOLE_TOKEN, `${HANDLER}/requests`)).items[0].status, "expired");
  await page.goto("/handlers/nord/events");
  await inspect(page, "events-of-a-life");
  await page.goto("/");
  assert.equal(await page.getByText("Stadtwerke Nord").count(), 0);
  await inspect(page, "overview-retired");
  await page.getByRole("link", { name: "1 retired" }).click();
  await sees("Stadtwerke Nord");
});

test("a wrong address gives a page", async () => {
  await page.goto("/handler/nord");
  await page.getByRole("heading", { name: "Not found" }).waitFor();
  await inspect(page, "not-found");
});

test("no page has a serious axe finding, a script error or a breach of its policy", () => {
  assert.deepEqual(complaints, []);
});
