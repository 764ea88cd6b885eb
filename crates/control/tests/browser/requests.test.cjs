// Requests and a variant's rollout in a real browser, with this script in the agent's place.
// Run by `cargo xtask interop console`.
const assert = require("node:assert/strict");
const { after, before, test } = require("node:test");
const axe = require("axe-core");
const { chromium } = require("playwright-core");

const { CHROMIUM, CONSOLE_URL, CONSOLE_TOKEN, COLLECTOR_TOKEN, CONSOLE_SHOTS } = process.env;
const HANDLER = "data-handlers/nord";
const OPEN = { company_code: "1000", currency: "EUR", loader: { count: 3, amount: "1234.50" } };
const complaints = [];
let browser, page;

// Narrow and dark, then wide and light.
async function inspect(name) {
  await page.waitForLoadState();
  await page.evaluate(axe.source);
  for (const [width, colorScheme] of [[375, "dark"], [1280, "light"]]) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    if (CONSOLE_SHOTS) await page.screenshot({ path: `${CONSOLE_SHOTS}/${name}-${width}.png`, fullPage: true });
    const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"], preload: false }));
    for (const { id, nodes } of violations.filter(({ impact }) => ["serious", "critical"].includes(impact))) {
      complaints.push(`${name} at ${width}: ${id}: ${nodes[0].html}`);
    }
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) {
      complaints.push(`${name} at ${width} scrolls sideways`);
    }
  }
}

async function agent(path, body) {
  const request = { headers: { authorization: `Bearer ${COLLECTOR_TOKEN}` } };
  const reply = await fetch(`${CONSOLE_URL}/api/${path}`, body ? { ...request, method: "POST", body: JSON.stringify(body) } : request);
  assert.equal(reply.status, 200, await reply.clone().text());
  return reply.json();
}

const beat = () => agent(`${HANDLER}/heartbeat`, { version: "0.2.0", poll_seconds: 600, ready: true, allowed_requests: ["erase"] });

// Takes the request that the page shows as pending, ends it, and waits until the page shows that by itself.
async function answer(status, result) {
  await page.locator(".badge.pending").waitFor();
  const { request } = await beat();
  await agent(`${HANDLER}/requests/${request.id}/result`, { status, result });
  await page.locator(".badge.pending, .badge.running").waitFor({ state: "detached" });
  return request.order;
}

const button = (name) => page.getByRole("button", { name, exact: true }).first();
const link = (name) => page.getByRole("link", { name, exact: true }).first();
const version = async () => (await agent(`${HANDLER}/mapping`)).version;

async function confirm(name, said) {
  await page.locator("summary", { hasText: name }).click();
  await button(`${name} now`).click();
  await page.getByText(said).first().waitFor();
}

before(async () => {
  // No name resolves, so the browser reaches nothing but the console.
  const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"];
  browser = await chromium.launch({ executablePath: CHROMIUM, args });
  page = await browser.newPage({ baseURL: CONSOLE_URL });
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => complaints.push(error.message));
  await page.goto("/");
  await page.getByLabel("token").fill(CONSOLE_TOKEN);
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "Data handlers" }).waitFor();
});
after(() => browser?.close());

test("a finding's button makes the request, and its result arrives by itself", async () => {
  await beat();
  await agent("data-handler-runs", { data_handler_id: "nord", run_id: "1", object: "debtors", status: "failed", error: "SAP is down" });
  await page.goto("/handlers/nord");
  await inspect("finding-buttons");
  await button("Check").click();
  const checks = [{ name: "SAP's secret", ok: true, detail: "`sap` resolves" }, { name: "Loader", ok: false, detail: "it answered <b>503</b>" }];
  assert.deepEqual(await answer("failed", { message: "a check has failed", checks }), { kind: "check" });
  await page.getByText("It answered <b>503</b>.").waitFor();
  await inspect("request-check");
});

test("an erasure first shows what is still open", async () => {
  await link("Requests").click();
  await page.getByLabel("Debtor to erase").fill("Erika Mustermann");
  await button("Erase…").click();
  await page.getByText("Nothing was asked for.").waitFor();
  assert.equal(await page.getByLabel("Debtor to erase").inputValue(), "Erika Mustermann");
  await page.getByLabel("Debtor to erase").fill("1000042");
  await button("Erase…").click();
  const first = await answer("done", { totals: [OPEN], objects: [{ object: "open_items", marked: 7 }] });
  assert.deepEqual(first, { kind: "erase", debtor: "1000042", dry_run: true });
  await page.getByText("1,234.50 EUR").waitFor();
  await inspect("request-erase");
  await confirm("Erase", "Erase debtor 1000042");
  assert.deepEqual(await answer("done", { objects: [{ object: "open_items", deleted: 7 }] }), { kind: "erase", debtor: "1000042" });
  await link("All requests").click();
  await page.getByText("7 deleted").waitFor();
  assert.equal(await page.getByText("The customer has not allowed this").count(), 2);
  await inspect("requests");
});

test("a version is staged, previewed, given, promoted and rolled back", async () => {
  await page.goto("/variants/s4-fica/model");
  await page.getByText("Promoting a version of s4-fica reaches 1 handler").waitFor();
  await page.getByLabel("Model", { exact: true }).fill(`extends = "s4-fica"\nrows.debtors.fields.language = "'XX'"\n`);
  await button("Stage as version 2").click();
  await page.getByText("The version is staged").waitFor();
  assert.equal(await page.locator("ins").count(), 1);
  await button("Preview on all").click();
  const totals = [{ ...OPEN, after: { count: 2, amount: "1000.00" } }];
  const order = await answer("done", { totals, objects: [{ object: "debtors", new: 0, changed: 1200, deleted: 1 }] });
  assert.deepEqual(order, { kind: "preview", variant_version: 2 });
  await page.getByText("0 new, 1,200 changed, 1 deleted").waitFor();
  assert.equal(await version(), 1);
  await button("Give").click();
  await page.getByText("on trial").waitFor();
  assert.equal(await version(), 2);
  await inspect("rollout");
  await confirm("Promote", "The version is live");
  await confirm("Roll back", "The earlier version is live again");
  assert.equal(await version(), 1);
});

test("no page has a serious axe finding or a script error", () => {
  assert.deepEqual(complaints, []);
});
