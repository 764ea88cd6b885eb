// Requests and a variant's rollout in a real browser, with this script in the agent's place.
// Run by `cargo xtask interop console`.
const assert = require("node:assert/strict");
const { after, before, test } = require("node:test");
const { call, complaints, inspect, launch, newTab, signIn } = require("./browser.cjs");

const { CONSOLE_TOKEN, COLLECTOR_TOKEN } = process.env;
const HANDLER = "data-handlers/nord";
const OPEN = { company_code: "1000", currency: "EUR", loader: { count: 3, amount: "1234.50" } };
let browser, page;

const agent = (path, body) => call(COLLECTOR_TOKEN, path, body);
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
  browser = await launch();
  page = await signIn(await newTab(browser), CONSOLE_TOKEN);
});
after(() => browser?.close());

test("a finding's button makes the request, and its result arrives by itself", async () => {
  await beat();
  await agent("data-handler-runs", { data_handler_id: "nord", run_id: "1", object: "debtors", status: "failed", error: "SAP is down" });
  await page.goto("/handlers/nord");
  await inspect(page, "finding-buttons");
  await button("Check").click();
  const checks = [{ name: "SAP's secret", ok: true, detail: "`sap` resolves" }, { name: "Loader", ok: false, detail: "it answered <b>503</b>" }];
  assert.deepEqual(await answer("failed", { message: "a check has failed", checks }), { kind: "check" });
  await page.getByText("It answered <b>503</b>.").waitFor();
  await inspect(page, "request-check");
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
  await inspect(page, "request-erase");
  await confirm("Erase", "Erase debtor 1000042");
  assert.deepEqual(await answer("done", { objects: [{ object: "open_items", deleted: 7 }] }), { kind: "erase", debtor: "1000042" });
  await link("All requests").click();
  await page.getByText("7 deleted").waitFor();
  assert.equal(await page.getByText("The customer has not allowed this").count(), 2);
  await inspect(page, "requests");
});

test("a version is staged, previewed, given, promoted and rolled back", async () => {
  await page.goto("/variants/s4-fica/model");
  await page.getByText("Promoting a version of s4-fica reaches 1 handler").waitFor();
  const model = `extends = "s4-fica"\nrows.debtors.fields.language = "'XX'"\n`;
  const example = `[[examples]]\nname = "A debtor comes from nowhere"\nload.partner = []\nrows.debtors = [{ id = "1" }]\n`;
  await page.getByLabel("Model", { exact: true }).fill(model + example);
  await button("Stage as version 2").click();
  await page.getByText("fails 1 of its 1 examples").waitFor();
  await inspect(page, "variant-failed-example");
  await page.getByLabel("Model", { exact: true }).fill(model);
  await button("Stage as version 2").click();
  await page.getByText("The version is staged").waitFor();
  assert.equal(await page.locator("ins").count(), 1);
  await button("Preview on all").click();
  const totals = [{ ...OPEN, after: { count: 2, amount: "1000.00" }, sap: OPEN.loader }];
  const dropped = { rejected_local: 301, reasons: [{ kind: "rule", code: "installment", count: 300 }] };
  const order = await answer("done", { totals, objects: [{ object: "debtors", new: 0, changed: 1200, deleted: 1, ...dropped }] });
  assert.deepEqual(order, { kind: "preview", variant_version: 2 });
  await page.getByText("0 new, 1,200 changed, 1 deleted, 0 held, 1 not mappable").waitFor();
  await page.getByText("1,234.50 → 1,000.00 EUR, SAP has 1,234.50").waitFor();
  assert.equal(await version(), 1);
  await button("Give").click();
  await page.getByText("on trial").waitFor();
  assert.equal(await version(), 2);
  await page.getByText("Release 0.2.0").waitFor();
  await inspect(page, "rollout");
  for (const [name, path] of [["variants-staged", ""], ["variant-trial", "/s4-fica/handlers"], ["variant-staged-model", "/s4-fica/model"]]) {
    await page.goto(`/variants${path}`);
    await page.getByText(/staged version 2|version 2 is staged/).first().waitFor();
    await inspect(page, name);
  }
  await link("Rollout").click();
  await confirm("Promote", "The version is live");
  await confirm("Roll back", "The earlier version is live again");
  assert.equal(await version(), 1);
});

test("no page has a serious axe finding or a script error", () => {
  assert.deepEqual(complaints, []);
});
