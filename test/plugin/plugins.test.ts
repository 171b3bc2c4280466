// The parts share one process, since starting one takes longer than most of them do.

import "./devices.ts";
import "./load.ts";
import "./memory.ts";
import "./ops.ts";
import "./optimizers.ts";
