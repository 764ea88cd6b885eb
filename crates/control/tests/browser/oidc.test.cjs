// Signing in through `oidc-provider`, a certified OpenID provider. Run by `cargo xtask interop oidc`.
const assert = require("node:assert/strict");
const { generateKeyPairSync } = require("node:crypto");
const { once } = require("node:events");
const { createServer } = require("node:http");
const { after, before, test } = require("node:test");
const { Provider } = require(process.env.OIDC_PROVIDER);
const { call, complaints, inspect, launch, newTab, signIn } = require("./browser.cjs");

const { CONSOLE_URL, CONSOLE_TOKEN, OIDC_ISSUER, OIDC_SECRET } = process.env;
const ACCOUNTS = {
  employee: { roles: ["duebridge-employee"], projects: ["*"] },
  viewer: { roles: "duebridge-viewer", projects: "*" },
  limited: { roles: ["staff", "duebridge-employee"], projects: ["nord"] },
  "no-role": { roles: ["staff"], projects: ["*"] },
  "no-project": { roles: ["duebridge-employee"] },
};
const KEYS = {
  RS256: ["rsa", { modulusLength: 2048 }],
  RS384: ["rsa", { modulusLength: 2048 }],
  RS512: ["rsa", { modulusLength: 2048 }],
  PS256: ["rsa", { modulusLength: 2048 }],
  ES256: ["ec", { namedCurve: "P-256" }],
  ES384: ["ec", { namedCurve: "P-384" }],
  EdDSA: ["ed25519"],
};
let browser, provider, account;

// In place of the provider's own pages, `account` signs in and consents with one click.
const server = createServer(async (request, response) => {
  if (!request.url.startsWith("/interaction/")) return provider.callback()(request, response);
  if (request.method === "GET") return response.setHeader("content-type", "text/html").end("<form method=post><button>Continue</button></form>");
  if (!account) return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId: account, clientId: "duebridge" });
  grant.addOIDCScope("openid profile email");
  return provider.interactionFinished(request, response, { login: { accountId: account }, consent: { grantId: await grant.save() } });
});

// Each call also changes the provider's key.
function configure({ alg = "RS256", method = "client_secret_basic", secret = OIDC_SECRET, inIdToken = false, issuer = OIDC_ISSUER } = {}) {
  const client = { client_id: "duebridge", client_secret: secret, redirect_uris: [`${CONSOLE_URL}/sign-in/oidc/callback`] };
  provider = new Provider(issuer, {
    clients: [{ ...client, id_token_signed_response_alg: alg, token_endpoint_auth_method: method }],
    clientAuthMethods: [method],
    jwks: { keys: [generateKeyPairSync(...KEYS[alg]).privateKey.export({ format: "jwk" })] },
    enabledJWA: { idTokenSigningAlgValues: [alg] },
    pkce: { required: () => true },
    claims: { profile: ["roles", "projects"], email: ["email"] },
    features: { devInteractions: { enabled: false }, userinfo: { enabled: !inIdToken } },
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.com`, ...ACCOUNTS[sub] }) }),
  });
}

async function begin(path = "/") {
  const tab = await newTab(browser);
  await tab.goto(path);
  await tab.getByRole("link", { name: "Sign in with your company account" }).click();
  return tab;
}

async function arriveAs(name, path) {
  account = name;
  const tab = await begin(path);
  await tab.getByRole("button", { name: "Continue" }).click();
  await tab.locator("main").waitFor();
  return tab;
}

async function isRefused(tab, why) {
  assert.match(await tab.getByRole("alert").textContent(), why);
  assert.equal((await tab.request.get("/", { maxRedirects: 0 })).status(), 303);
}

const who = (tab) => tab.locator(".who").textContent();

before(async () => (browser = await launch()));
after(async () => {
  await browser?.close();
  server.close();
  server.closeAllConnections();
});

test("while the provider is down, the page says so and a token still works", async () => {
  const tab = await begin();
  await isRefused(tab, /cannot be reached/);
  await signIn(tab, CONSOLE_TOKEN);
  await once(server.listen(new URL(OIDC_ISSUER).port, "127.0.0.1"), "listening");
});

test("an employee lands on the page that was asked for, and events name them", async () => {
  configure();
  const tab = await arriveAs("employee", "/handlers/sued/runs?status=failed");
  assert.equal(tab.url(), `${CONSOLE_URL}/handlers/sued/runs?status=failed`);
  await tab.locator("summary", { hasText: "Pause" }).click();
  await tab.getByLabel("Reason").fill("SAP upgrade");
  await tab.getByRole("button", { name: "Pause now" }).click();
  await tab.getByText("by employee@example.com").waitFor();
  assert.equal((await call(CONSOLE_TOKEN, "events")).items[0].subject, "employee");
  await tab.getByRole("button", { name: "Sign out" }).click();
  await tab.getByRole("heading", { name: "Sign in" }).waitFor();
  await inspect(tab, "sign-in-provider");
});

test("a viewer can change nothing", async () => {
  const tab = await arriveAs("viewer");
  assert.equal(await who(tab), "viewer@example.com · viewer");
  assert.equal((await tab.goto("/new-handler")).status(), 403);
});

test("an employee of one project sees no other", async () => {
  const tab = await arriveAs("limited");
  assert.deepEqual(await tab.locator("th.lead a").allTextContents(), ["Stadtwerke nord"]);
  await inspect(tab, "overview-limited");
  for (const [path, status] of [["/handlers/nord/retire", 200], ["/handlers/sued", 403], ["/new-variant", 403]]) {
    assert.equal((await tab.goto(path)).status(), status, path);
  }
});

test("nobody gets in without a role, a project or the provider's consent", async () => {
  const tab = await arriveAs("no-role");
  await isRefused(tab, /has no role here/);
  await inspect(tab, "sign-in-refused");
  await isRefused(await arriveAs("no-project"), /has no project here/);
  await isRefused(await arriveAs(null), /access_denied/);
});

test("the way back works only in the browser that set out", async () => {
  account = "employee";
  const tab = await begin();
  const [back] = await Promise.all([tab.waitForRequest(/callback\?/), tab.getByRole("button", { name: "Continue" }).click()]);
  const other = await newTab(browser);
  await other.goto(back.url());
  await isRefused(other, /another tab or browser/);
});

test("each algorithm works, with the secret in the body and the claims in the ID token", async () => {
  for (const alg of Object.keys(KEYS)) {
    configure({ alg, method: "client_secret_post", inIdToken: true });
    const tab = await arriveAs("limited");
    assert.equal(await who(tab), "limited@example.com · employee of nord", alg);
    await tab.context().close();
  }
});

test("a wrong secret and a wrong issuer are named", async () => {
  configure({ secret: "another" });
  await isRefused(await arriveAs("employee"), /does not accept this server's client id and secret/);
  configure({ issuer: `${OIDC_ISSUER}/` });
  await isRefused(await begin(), /calls itself/);
});

test("no page has a serious axe finding, a script error or a breach of its policy", () => {
  assert.deepEqual(complaints, []);
});
