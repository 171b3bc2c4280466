// npm run demo: bundles the page, and serves it with the MNIST digits to this machine alone.

import { parseArgs } from "node:util";
import { demoSite } from "./site.ts";
import { serveSite } from "./static-server.ts";

const { values } = parseArgs({ options: { port: { type: "string", default: "0" } } });
const { url } = await serveSite(await demoSite(), { port: Number(values.port), isIsolated: true });
console.log(`The demo is at ${url}. Press Ctrl+C to stop it.`);
