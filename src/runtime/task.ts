// A computation is written once, as a generator that yields its heavy steps. One driver runs them on the spot, and
// the other awaits them.

export interface Step {
  run(): void;
  runAsync(): Promise<void>;
}

export type Task<T> = Generator<Step, T, void>;

export function runTask<T>(task: Task<T>): T {
  let state = task.next();
  while (!state.done) {
    try {
      state.value.run();
    } catch (error) {
      state = task.throw(error);
      continue;
    }
    state = task.next();
  }
  return state.value;
}

export async function runTaskAsync<T>(task: Task<T>): Promise<T> {
  let state = task.next();
  while (!state.done) {
    state = await state.value.runAsync().then(
      () => task.next(),
      (error) => task.throw(error),
    );
  }
  return state.value;
}
