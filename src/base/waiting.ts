export interface Deferred<T> {
  promise: Promise<T>;
  resolve: (value: T) => void;
  reject: (error: unknown) => void;
}

export function deferred<T = void>(): Deferred<T> {
  let resolve!: Deferred<T>['resolve'];
  let reject!: Deferred<T>['reject'];
  const promise = new Promise<T>((fulfil, fail) => {
    resolve = fulfil;
    reject = fail;
  });
  return { promise, resolve, reject };
}

/** The promise's value, or undefined after `ms` or the signal. The timer does not outlive it. */
export function within<T>(ms: number, promise: Promise<T>, signal?: AbortSignal): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', giveUp);
      resolve(undefined);
    };
    const timer = setTimeout(giveUp, signal?.aborted ? 0 : ms);
    signal?.addEventListener('abort', giveUp);
    promise.then(resolve, reject).finally(giveUp);
  });
}

/** The promise's value, or an error that says how long it was waited for. */
export async function inTime<T>(ms: number, promise: Promise<T>): Promise<T> {
  const done = await within(
    ms,
    promise.then((value) => ({ value })),
  );
  if (!done) throw new Error(`no answer in ${ms / 1000} s`);
  return done.value;
}

/** Remembers a success. A failure is tried again by the next caller. */
export function once<T>(make: () => Promise<T>): () => Promise<T> {
  let result: Promise<T> | undefined;
  return () => {
    result ??= make().catch((error: unknown) => {
      result = undefined;
      throw error;
    });
    return result;
  };
}

export function ignore(): void {}
