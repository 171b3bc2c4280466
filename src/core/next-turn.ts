// Gives the event loop a turn, on any host.

/**
 * Waits for a message, since hosts delay timers. The channel is a new one each time, because Node delivers up to a
 * thousand messages of one port before it looks at anything else.
 */
export function nextTurn(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(undefined);
  });
}
