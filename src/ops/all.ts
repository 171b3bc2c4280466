// Importing this file registers every op.

import "./array/constants.ts";
import "./array/shapes.ts";

import "./math/arithmetic.ts";
import "./math/reductions.ts";

import "./state/variables.ts";
