// One handler's life in a real browser. Run by `cargo xtask interop console`.
const assert = require("node:assert/strict");
const { after, before, test } = require("node:test");
const { OBJECTS, call, complaints, inspect, launch, newTab, signIn } = require("./browser.cjs");

const { CONSOLE_URL, CONSOLE_TOKEN } = process.env;
const NAME = "Stadtwerke <b>Süd</b>";
const tokens = {};
let browser, page;

const api = (role, path, body) => call(tokens[role], path, body);

const began = Date.now();
function report(run, object, status, rest) {
  const started_at = new Date(began + run * 1000).toISOString();
  const counts = { received: 10, stored: 10, started_at, watermark_to: started_at };
  return api("collector", "data-handler-runs", { data_handler_id: "sued", run_id: `run-${run}`, object, status, ...counts, ...rest });
}

const button = (name, tab = page) => tab.getByRole("button", { name, exact: true });
const link = (name) => page.getByRole("link", { name, exact: true }).first();
const label = (name, tab = page) => tab.getByLabel(name, { exact: true });
const status = (word, tab = page) => tab.locator(`#heading .badge.${word}`).waitFor();

before(async () => {
  browser = await launch();
  page = await signIn(await newTab(browser), CONSOLE_TOKEN);
});
after(() => browser?.close());

test("a handler is described, with errors at their fields", async () => {
  await inspect(page, "overview-empty");
  await link("New handler").click();
  const typed = { Name: NAME, Id: "sued", Project: "Süd", System: "prod", "SAP address": "ftp://sap.example.com" };
  for (const [name, value] of Object.entries(typed)) await label(name).fill(value);
  await label("Cron expression").fill("30 4 * * SUN");
  await page.locator("#next-times .tag", { hasText: /^Sun .* 04:30/ }).nth(2).waitFor();
  await button("Create draft").click();
  await page.locator("[id='sap.base_url-note']", { hasText: "Must start with https://" }).waitFor();
  assert.equal(await label("Name").inputValue(), NAME);
  await inspect(page, "form-refused");
  await label("SAP address").fill("https://sap.example.com");
  await button("Create draft").click();
  await status("draft");
  assert.equal(await page.locator("h1").textContent(), NAME);
  await inspect(page, "draft");

  await link("Loader address").click();
  await label("Loader address").fill("https://loader.example.com");
  for (const name of ["sap", "loader", "control_plane"]) await page.locator(`[name='secrets.${name}']`).fill(name);
  await button("Save").click();
  await page.getByText("The settings are saved").waitFor();
  await link("Runs").click();
  await page.getByText("No run yet").waitFor();
  await inspect(page, "runs-empty");
});

test("it is deployed with tokens that are shown once", async () => {
  await link("Deploy").click();
  await page.getByText(`duebridge agent --control-plane ${CONSOLE_URL} --handler sued`).waitFor();
  await inspect(page, "deploy");
  for (const role of ["pipeline", "collector"]) {
    await link("Deploy").click();
    await button(`Issue a ${role} token`).click();
    tokens[role] = await page.locator("#issued pre").textContent();
  }
  await inspect(page, "token");
  await page.reload();
  assert.ok(!(await page.content()).includes(tokens.collector));
  assert.equal(await page.locator("tbody tr").count(), 2);

  await api("pipeline", "data-handlers/sued/desired-state");
  await link("Health").click();
  await status("provisioning");
  await api("pipeline", "data-handlers/sued/status", { status: "active" });
  await status("active");
});

test("a running row updates by itself until it fails, and stays open", async () => {
  await report(1, "debtors", "delivered");
  await report(1, "contract_accounts", "running");
  await link("Runs").click();
  await page.locator("summary", { hasText: "debtors" }).waitFor();
  await page.waitForLoadState();
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await report(1, "contract_accounts", "failed", { stored: 0, error: "the Loader answered 503 <img src=x>" });
  await page.getByText("the Loader answered 503 <img src=x>").waitFor();
  await status("error");
  assert.equal(await page.getByText("not reached").count(), 3);
  assert.equal(await page.locator(".more:visible").count(), 1);
  assert.equal(await page.locator(":focus").textContent(), "debtors");
  await inspect(page, "runs-failed");

  await link("Handlers").click();
  await page.locator("tbody", { hasText: "Need attention" }).getByText(NAME).waitFor();
  await inspect(page, "overview");
  await page.keyboard.press("/");
  await page.keyboard.type("nord");
  await page.getByText("No handler matches").waitFor();
});

test("it recovers, and explains its counts", async () => {
  const reconciliation = [{ company_code: "1000", currency: "EUR", sap_amount: "1234567.80", loader_amount: "1234500.00", explained: "67.80" }];
  const reasons = [{ kind: "rejected", code: "unknown_account", count: 2, keys: ["4711"] }];
  for (const object of OBJECTS) {
    await report(2, object, "delivered", object === "open_items" && { stored: 5, unchanged: 3, rejected: 2, reasons, reconciliation });
  }
  await page.goto("/handlers/sued");
  await status("active");
  await page.getByText("1,234,567.80 EUR").waitFor();
  await page.getByText("2 refused by the Loader").first().click();
  assert.match(await page.locator(".more:visible").innerText(), /Unchanged.*− 3.*unknown_account.*4711/s);
  await inspect(page, "health");
});

test("it is paused and resumed without JavaScript", async () => {
  const plain = await signIn(await newTab(browser, { javaScriptEnabled: false }), CONSOLE_TOKEN);
  await plain.goto("/handlers/sued/runs");
  await label("Status", plain).selectOption("failed");
  await button("Filter", plain).click();
  await plain.waitForURL(/status=failed/);
  await plain.locator("summary.object").click();
  await plain.getByText("These are the counts so far").waitFor();
  await plain.getByText("Pause", { exact: true }).click();
  await label("Reason", plain).fill("SAP upgrade");
  await button("Pause now", plain).click();
  await status("paused", plain);
  await button("Resume", plain).click();
  await status("active", plain);
  await plain.close();
  await link("Events").click();
  await page.getByText("paused → active").waitFor();
  await inspect(page, "events");
});

test("a variant's mistake is shown at its line, and its versions as a diff", async () => {
  await link("Variants").click();
  await link("New variant").waitFor();
  await inspect(page, "variants");
  await link("s4-fica").click();
  await page.getByRole("heading", { name: "open_items" }).waitFor();
  await inspect(page, "mapping");
  await page.goto("/new-variant");
  await label("Name").fill("sued");
  await label("Model").fill('# Süd\n\nextends = "s4-fika"\n');
  await button("Check").click();
  await page.locator(".gutter #fault:nth-child(3)").waitFor();
  await page.locator("#model:focus").waitFor();
  await inspect(page, "editor");
  await label("Model").fill('# Süd\nextends = "s4-fica"\n');
  await button("Save as version 1").click();
  await link("Model").click();
  await label("Model").fill('# Nord\nextends = "s4-fica"\n');
  await button("Stage as version 2").click();
  await page.getByText("The version is staged").waitFor();
  await page.goto("/variants/sued/versions?version=2");
  assert.deepEqual([await page.locator("del").textContent(), await page.locator("ins").textContent()], ["− # Süd", "+ # Nord"]);
  await inspect(page, "diff");
});

test("signing out leads back to the form", async () => {
  await button("Sign out").click();
  await button("Sign in").waitFor();
  await inspect(page, "sign-in");
});

test("no page has a serious axe finding, a script error or a breach of its policy", () => {
  assert.deepEqual(complaints, []);
});
