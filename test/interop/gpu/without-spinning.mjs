// While it waits for the GPU, Dawn polls on every turn of the event loop. That takes a whole core from a software adapter.

globalThis.setImmediate = (callback, ...args) => setTimeout(callback, 0, ...args);
