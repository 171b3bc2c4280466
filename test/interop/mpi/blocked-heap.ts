// A rank's program. It maps a page right behind malloc's heap, as V8 sometimes does, and then joins its job.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import koffi from "koffi";
import { initMpi } from "millrace/distribute";

const [PAGE, PRIVATE_ANONYMOUS_IF_FREE] = [4096, 0x100022];

const libc = koffi.load(null);
const sbrk = libc.func("sbrk", "int64", ["int64"]);
const mmap = libc.func("mmap", "int64", ["int64", "int64", "int", "int", "int", "int64"]);
const endOfHeap = () => readFileSync("/proc/self/maps", "latin1").match(/^\w+-(\w+) .*\[heap\]$/m)[1];

// The first reading allocates what later ones reuse.
endOfHeap();
mmap(sbrk(0), PAGE, 0, PRIVATE_ANONYMOUS_IF_FREE, -1, 0);
const before = endOfHeap();
const world = initMpi();
assert.equal(endOfHeap(), before);
assert.equal(world.allReduce(1).item(), world.size);
