// What the browser tests share. With CONSOLE_SHOTS set to a folder, each page that is inspected is also photographed.
const assert = require("node:assert/strict");
const axe = require("axe-core");
const { chromium } = require("playwright-core");

const { CHROMIUM, CONSOLE_URL, CONSOLE_SHOTS } = process.env;
const OBJECTS = ["debtors", "contract_accounts", "open_items", "payments", "installment_plans"];
// Serious axe findings, sideways scrolling, script errors and breaches of the content security policy.
const complaints = [];

// No other name resolves, so the browser reaches nothing but this machine.
function launch() {
  const args = ["--host-resolver-rules=MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"];
  return chromium.launch({ executablePath: CHROMIUM, args });
}

// Each has cookies of its own.
async function newTab(browser, options) {
  const context = await browser.newContext({ baseURL: CONSOLE_URL, ...options });
  context.setDefaultTimeout(Number(process.env.CONSOLE_PATIENCE_MS ?? 120_000));
  const tab = await context.newPage();
  tab.on("pageerror", (error) => complaints.push(error.message));
  tab.on("console", (line) => line.text().includes("Content Security Policy") && complaints.push(line.text()));
  return tab;
}

async function signIn(tab, token) {
  await tab.goto("/");
  await tab.getByLabel("token").fill(token);
  await tab.keyboard.press("Enter");
  await tab.getByRole("heading", { name: "Data handlers" }).waitFor();
  return tab;
}

// Narrow and dark, then wide and light.
async function inspect(tab, name) {
  await tab.waitForLoadState();
  await tab.evaluate(axe.source);
  for (const [width, colorScheme] of [[375, "dark"], [1280, "light"]]) {
    await tab.setViewportSize({ width, height: 800 });
    await tab.emulateMedia({ colorScheme });
    if (CONSOLE_SHOTS) await tab.screenshot({ path: `${CONSOLE_SHOTS}/${name}-${width}.png`, fullPage: true });
    const { violations } = await tab.evaluate(() => window.axe.run({ resultTypes: ["violations"], preload: false }));
    for (const { id, nodes } of violations.filter(({ impact }) => ["serious", "critical"].includes(impact))) {
      complaints.push(`${name} at ${width}: ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    }
    if (await tab.evaluate(() => document.documentElement.scrollWidth > innerWidth)) {
      complaints.push(`${name} at ${width} scrolls sideways`);
    }
  }
}

async function call(token, path, body, method = body ? "POST" : "GET") {
  const request = { method, headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(body) };
  const reply = await fetch(`${CONSOLE_URL}/api/${path}`, request);
  assert.ok(reply.ok, await reply.clone().text());
  return reply.json();
}

module.exports = { OBJECTS, call, complaints, inspect, launch, newTab, signIn };
