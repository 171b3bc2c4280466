// Worker threads in a browser, where only a cross-origin-isolated page may share memory with them.

export interface WorkerEvents {
  onMessage(message: unknown): void;
  /** It did not start, or has ended. */
  onLoss(): void;
}

export interface WorkerThread {
  send(message: unknown): void;
  /** Whether the process should stay alive for its next message. At first it does not. */
  setAwaited(isAwaited: boolean): void;
}

export function canStartWorkers(): boolean {
  return globalThis.crossOriginIsolated === true && typeof Worker === "function";
}

export function availableThreads(): number {
  return navigator.hardwareConcurrency;
}

/**
 * A Content-Security-Policy that forbids the worker makes this throw in some browsers, and is a loss in others.
 * @param source The text of a function that is given a way to send messages, and returns their receiver.
 */
export function startWorker(source: string, { onMessage, onLoss }: WorkerEvents): WorkerThread {
  const script = `const receive = (${source})((message) => postMessage(message));
    onmessage = ({ data }) => receive(data);`;
  const worker = new Worker(URL.createObjectURL(new Blob([script], { type: "text/javascript" })), { name: "millrace" });
  worker.onmessage = ({ data }) => onMessage(data);
  worker.onerror = (event) => {
    event.preventDefault();
    onLoss();
  };
  return { send: (message) => worker.postMessage(message), setAwaited() {} };
}
