// Not every registry has OpenDAL's binary for ARM. On other processors, a missing one is a failure.

import { createRequire } from "node:module";

function loadsOpenDal(): boolean {
  try {
    createRequire(import.meta.url)("opendal");
    return true;
  } catch {
    return false;
  }
}

/** Test options for what needs OpenDAL. */
export const NEEDS_OPENDAL = {
  skip: process.arch === "arm64" && !loadsOpenDal() && "left out, since OpenDAL's binary for ARM is not installed",
};
