// `npm run fuzz`: a long run of some targets, which take turns. It prints each finding at once, and fails if it has any.

import { Argument, program } from "commander";
import { OP_TARGETS, OP_WORKER, READER_WORKER, READERS } from "./names.ts";
import { fuzz, showTally } from "./supervisor.ts";

program
  .name("npm run fuzz --")
  .addArgument(
    new Argument("<targets...>", "`readers` is all but the ops").choices(["readers", ...READERS, ...OP_TARGETS]),
  )
  .option("--minutes <n>", "how long to run, by the clock", Number, 10)
  .option("--seed <n>", "by default a new one each time", Number, Date.now() % 1e9)
  .option("--first <n>", "the trial to start with, such as that of a finding", Number, 0)
  .parse();

const { minutes, seed, first } = program.opts();
if (![minutes, seed, first].every((number) => number >= 0))
  program.error("error: each option takes a number from 0 up.");
const targets = program.args.flatMap((name) => (name === "readers" ? READERS : name));
const areOps = OP_TARGETS.includes(targets[0]);
if (targets.some((name) => OP_TARGETS.includes(name) !== areOps)) program.error("error: ops and readers run apart.");

console.log(`seed ${seed}`);
const tallies = await fuzz({
  worker: areOps ? OP_WORKER : READER_WORKER,
  targets,
  seed,
  first,
  deadline: Date.now() + minutes * 60_000,
  onFinding(finding) {
    console.log(`${finding}\n`);
    process.exitCode = 1;
  },
});
for (const [target, tally] of tallies) console.log(showTally(target, tally));
