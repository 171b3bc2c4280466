// Runs a bundle of tfjs-core's specs under jasmine on our backend, and writes each one's outcome to a file as JSON.
// Arguments: the bundle and the file.

import { writeFileSync } from "node:fs";
import { registerTfjsBackend } from "millrace/tfjs";
import { randomNumbers } from "../tfjs-models/peer.ts";
import { requirePeer } from "./peers.ts";

const [bundle, report] = process.argv.slice(2);
const Jasmine = requirePeer("jasmine");
const jasmine = new Jasmine();
jasmine.exitOnCompletion = false;
jasmine.randomizeTests(false);
jasmine.clearReporters();

const outcomes = [];
jasmine.addReporter({
  specDone: ({ fullName, status, failedExpectations }) =>
    outcomes.push({ name: fullName.replace(" millrace {}", ":"), status, message: failedExpectations[0]?.message }),
});

// Some specs test the statistics of unseeded numbers, and would fail now and then.
Math.random = randomNumbers(1);
const { tf, loadSpecs } = requirePeer(bundle);
await registerTfjsBackend(tf);
loadSpecs();
jasmine.jasmine.DEFAULT_TIMEOUT_INTERVAL = 300_000;
const { failedExpectations } = await jasmine.execute([]);
writeFileSync(report, JSON.stringify({ outcomes, errors: failedExpectations.map(({ message }) => message) }));
