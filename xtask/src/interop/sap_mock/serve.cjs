// @ts-check
// Usage: node serve.cjs SCRATCH [FOLDER_OF_SAPS_FILES]
"use strict";

const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");
const MockServer = require("@sap-ux/fe-mockserver-core").default;
const { services, items } = require("./fica.cjs");

/** @typedef {Record<string, any>} Row */
/** @typedef {{urlPath: string, metadata: string, sets: Record<string, Row[]>}} Service */

/**
 * The mock server keeps one flat list for each entity set, with ISO dates.
 * @param {Row} row
 * @returns {Row}
 */
function flat(row) {
  const plain = Object.entries(row).filter(([, value]) => value === null || typeof value !== "object");
  return Object.fromEntries(
    plain.map(([name, value]) => {
      const ticks = /^\/Date\((\d+)/.exec(String(value));
      return [name, ticks ? new Date(Number(ticks[1])).toISOString() : value];
    }),
  );
}

/**
 * SAP's sample partners under the real metadata. The samples have one address each and no e-mail, so the first
 * partner gets a second address, which only its usage keeps from being chosen, and two e-mail addresses.
 * @param {string} folder
 * @returns {Service}
 */
function partners(folder) {
  /** @type {Row[]} */
  const samples = JSON.parse(fs.readFileSync(path.join(folder, "A_BusinessPartner_v2_sample.json"), "utf8")).d.results;
  /** @type {Row[]} */
  const addresses = samples.flatMap((partner) => partner.to_BusinessPartnerAddress.results.map(flat));
  const { BusinessPartner, AddressID, Person, ValidityStartDate, ValidityEndDate } = addresses[0];
  return {
    urlPath: "/sap/opu/odata/sap/API_BUSINESS_PARTNER",
    metadata: fs.readFileSync(path.join(folder, "API_BUSINESS_PARTNER.edmx"), "utf8"),
    sets: {
      A_BusinessPartner: samples.map(flat),
      A_BusinessPartnerAddress: [...addresses, { ...addresses[0], AddressID: "99999", CityName: "Elsewhere" }],
      A_BuPaAddressUsage: [{ BusinessPartner, AddressID, AddressUsage: "XXDEFAULT", ValidityStartDate, ValidityEndDate }],
      A_AddressEmailAddress: [
        { AddressID, Person, OrdinalNumber: "1", EmailAddress: "old@example.com", IsDefaultEmailAddress: false },
        { AddressID, Person, OrdinalNumber: "2", EmailAddress: "billing@example.com", IsDefaultEmailAddress: true },
      ],
    },
  };
}

/**
 * The made-up items under the real metadata of SAP's V2 service for line items.
 * @param {string} folder
 * @returns {Service}
 */
function lineItems(folder) {
  const rows = items.map(({ CADocumentNumber, ...row }) => {
    const known = Object.entries(row).filter(([name]) => name !== "CARepetitionGroup");
    const fields = known.map(([name, value]) => [name, name.endsWith("Date") && value ? `${value}T00:00:00.000Z` : value]);
    return { CADocument: CADocumentNumber, ...Object.fromEntries(fields) };
  });
  return {
    urlPath: "/sap/opu/odata/sap/O2C_FICA_BPLINEITEMS_SRV",
    metadata: fs.readFileSync(path.join(folder, "O2C_FICA_BPLINEITEMS_SRV.metadata.xml"), "utf8"),
    sets: { C_CABusinessPartnerLineItem: rows },
  };
}

/**
 * @param {string} folder
 * @param {Service} service
 * @returns {object} the mock server's settings for it
 */
function install(folder, { urlPath, metadata, sets }) {
  const metadataPath = path.join(folder, "metadata.xml");
  fs.mkdirSync(folder);
  fs.writeFileSync(metadataPath, metadata);
  for (const [name, rows] of Object.entries(sets)) {
    fs.writeFileSync(path.join(folder, `${name}.json`), JSON.stringify(rows));
  }
  return { urlPath, metadataPath, mockdataPath: folder, generateMockData: false };
}

/** @returns {Promise<void>} */
async function main() {
  const [scratch, sapsFiles] = process.argv.slice(2);
  const all = sapsFiles ? [...services, partners(sapsFiles), lineItems(sapsFiles)] : services;
  const mock = new MockServer({ services: all.map((service, at) => install(path.join(scratch, `${at}`), service)) });
  await mock.isReady;
  const router = mock.getRouter();
  const server = http.createServer((request, response) =>
    router(request, response, (/** @type {unknown} */ error) => {
      response.writeHead(error ? 500 : 404).end(String(error ?? "no such service"));
    }),
  );
  server.listen(0, "127.0.0.1", () => {
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    console.log(`listening on http://127.0.0.1:${port}`);
  });
}

main();
