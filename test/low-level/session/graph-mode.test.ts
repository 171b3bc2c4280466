// The parts share one process, since starting one takes longer than most of them do.

import "./gradients.ts";
import "./graph-def.ts";
import "./graph.ts";
import "./queues.ts";
import "./session.ts";
import "./variables.ts";
